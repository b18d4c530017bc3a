// SPDX-License-Identifier: MIT OR GPL-2.0
// A writer that waits for a percpu-rwsem's readers. 6.1 reports that wait, but 6.12 and later report it only
// if the writer first had to wait for another writer.
#pragma once

#include "bpf/track/unreported/grace_period.h"

// The scheduler's frames, and those of its tracepoint, lie within this many.
enum { LF_SCHEDULER_WORDS = 80 };

// A word may be left from earlier, so this only spares other sleepers the search for the lock.
__noinline int lf_may_return_to_percpu_writer(const struct lf_stack_top* top) {
  const struct lf_function function = lf_wait_functions.percpu_down_write;
  for (__u32 i = 0; top && i < LF_SCHEDULER_WORDS; i++) {
    if (lf_code_address(top->words[i]) - function.begin < function.size) return 1;
  }
  return 0;
}

// The lock names that writer, and its address is among the registers that the scheduler has saved.
__noinline int lf_is_draining(__u64 lock, __u64 task) {
  return lf_is_kernel_address(lock) && lock % sizeof lock == 0 &&
         lf_word_or_zero(0, lock + LF_OFFSET(percpu_rw_semaphore, writer)) == task &&
         lf_half_word_at(lock + LF_OFFSET(percpu_rw_semaphore, block)) == 1;
}

__noinline int lf_waits_for_percpu_readers(struct lf_unreported_wait* wait, const struct lf_stack_top* top) {
  if (!wait || !top || !lf_looks_for(LF_BIT(LF_PERCPU_WRITE))) return 0;
  if (!lf_may_return_to_percpu_writer(top)) return 0;
  for (__u32 i = 0; i < LF_SCHEDULER_WORDS && i < top->count; i++) {
    if (!lf_is_draining(top->words[i], top->task)) continue;
    *wait = (struct lf_unreported_wait){.address = top->words[i], .lock_class = LF_PERCPU_WRITE};
    return 1;
  }
  return 0;
}

// A reader that finds the writer there backs off, and wakes it just as one that lets go does.
LF_INLINE int lf_is_backing_off(const struct lf_callers* callers) {
  for (__u32 i = 0; i < sizeof callers->frames / sizeof callers->frames[0]; i++) {
    if (lf_returns_to(callers->frames[i], &lf_wait_functions.percpu_down_read)) return 1;
  }
  return 0;
}
