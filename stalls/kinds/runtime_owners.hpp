// Who holds a runtime's lock, by what the runtime keeps in its own memory. None of this needs debug info.
// Each gives all the threads of which one may be the holder, and none if it cannot tell.
#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// The other threads of its process that have one of those for a pthread_t.
Tasks threads_among(const TaskTable& table, const lf_task_view& waiter, std::span<const Address> pthreads);

Tasks gil_owner(TaskTable& table, const lf_task_view& waiter);
Tasks postgres_lock_owners(TaskTable& table, const lf_task_view& waiter);

}  // namespace lockfilter::stalls::snapshot
