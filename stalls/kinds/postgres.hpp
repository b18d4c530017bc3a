// Who holds a lock of PostgreSQL's, by the variables that it exports.
#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

Tasks postgres_lock_owners(TaskTable& table, const lf_task_view& waiter);
/// An LWLock names nobody. These are the server's processes that may have some LWLock, and wait for none.
Tasks lwlock_suspects(TaskTable& table, const lf_task_view& waiter);

}  // namespace lockfilter::stalls::snapshot
