#pragma once

#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

/// A quick test of a task that sleeps on a timer. If it fails, no sleep in that place is SQLite's.
bool may_poll_database(const LiveMachine& machine, const lf_task_view& task, const lf_user_context& context);

}  // namespace lockfilter::stalls::snapshot
