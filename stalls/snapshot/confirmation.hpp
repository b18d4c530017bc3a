#pragma once

#include "stalls/model/snapshot.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

/// Looks again at the task of each entry, after as long as the table's delay allows. It cuts the chains at
/// those that have moved on, and settles what the holders that can run are mostly doing.
void confirm_snapshot(Snapshot& snapshot, std::span<const lf_task_view* const> tasks, TaskTable& table);

}  // namespace lockfilter::stalls::snapshot
