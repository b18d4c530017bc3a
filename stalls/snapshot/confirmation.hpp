#pragma once

#include "stalls/model/snapshot.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::why {

/// Looks again at the task of each entry, after as long as the scene's patience allows. It cuts the chains at
/// those that have moved on, and settles what the holders that can run are mostly doing.
void look_again(waits::Look& look, std::span<const lf_task_view* const> tasks, Scene& scene);

}  // namespace lockfilter::why
