// What differs between the kernels of two processors. A name that one lacks is empty there.
#pragma once

#include "arch/host.hpp"

namespace lockfilter::arch {

/// Variables that hold where the direct map and the array of struct page start.
LF_FROM_HOST(direct_map_base);
LF_FROM_HOST(vmemmap_base);

/// Per-CPU variables. From 6.2 to 6.14 the preempt count is a member of the last.
LF_FROM_HOST(preempt_count);
LF_FROM_HOST(per_cpu_offset);
LF_FROM_HOST(hot_variables);

/// Code that a function can run through as it returns.
LF_FROM_HOST(return_thunks);

/// How many words next to its return address a function may use for its caller's registers.
LF_FROM_HOST(words_saved_below_return_address);
LF_FROM_HOST(words_saved_above_return_address);

/// Whether the PMU takes samples while interrupts are off.
LF_FROM_HOST(pmu_interrupt_is_nmi);

/// Whether a spinlock's waiters may all spin on the lock itself, with no queue and no tracepoint.
LF_FROM_HOST(may_not_queue_spinners);

/// Of a task that runs in the kernel: the struct pt_regs of its latest interrupt, and the stack from there
/// on. It takes the words of the stack, and the address of the first. The task's calls since have overwritten
/// any such struct that lay further out. Empty if there is none.
LF_FROM_HOST(latest_interrupt_in);

/// Where a struct pt_regs has a function's first argument, in words.
LF_FROM_HOST(saved_function_argument);

}  // namespace lockfilter::arch
