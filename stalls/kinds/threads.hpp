// Finds the other threads of a waiter's process, by what glibc and their user stacks say of them.
#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

bool has_pthread(const TaskTable& table, const lf_task_view& thread, Address pthread);
/// Those that have one of these for a pthread_t.
Tasks threads_among(const TaskTable& table, const lf_task_view& waiter, std::span<const Address> pthreads);
/// The address of the futex on which it sleeps, or 0.
Address futex_awaited_by(const TaskTable& table, const lf_task_view& thread);
/// Those that seem to run the one-time initializer that it waits for.
Tasks initializer_suspects(TaskTable& table, const lf_task_view& waiter);

}  // namespace lockfilter::stalls::snapshot
