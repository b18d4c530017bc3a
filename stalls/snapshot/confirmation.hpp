#pragma once

#include "stalls/model/snapshot.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

/// Looks again at the task of each entry, after as long as the table's delay allows. It cuts the chains at
/// those that have moved on, and settles what the holders that can run are mostly doing.
/// `retried` are the entries whose waits go on in the same place when they time out.
void confirm_snapshot(Snapshot& snapshot, std::span<const lf_task_view* const> tasks,
                      const std::set<std::size_t>& retried, TaskTable& table);

}  // namespace lockfilter::stalls::snapshot
