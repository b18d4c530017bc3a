// SPDX-License-Identifier: MIT OR GPL-2.0
// Times a writer that spins for an rwsem. It does so for as long as the owner runs, and no tracepoint says
// so.
//
// A tick that interrupts the spin puts a wait in the table, and each such tick stands for one period of it.
// The spinner cannot be preempted, so the rest is known to its CPU alone. The wait ends at the first tick
// that finds something else there, at a context switch, or as the task begins another wait. If the task gives
// up spinning and queues for that same rwsem, the tracepoints take the wait over.
#pragma once

#include "bpf/blame/totals.h"
#include "bpf/track/unreported/sleeper.h"

// The tick may have come in a small function that one of these two calls.
LF_INLINE int lf_is_in_optimistic_spin(void* context) {
  __u64 frames[2] = {};
  bpf_get_stack(context, frames, sizeof frames, 0);
  for (int i = 0; i < 2; i++) {
    if (lf_returns_to(frames[i], &lf_wait_functions.rwsem_spin_on_owner) ||
        lf_returns_to(frames[i], &lf_wait_functions.osq_lock))
      return 1;
  }
  return 0;
}

// Whether it is an rwsem that has spinners, and a writer that is running on another CPU.
__noinline int lf_is_spun_for(__u64 lock) {
  if (!lf_is_kernel_address(lock) || lock % sizeof lock != 0) return 0;
  if (lf_holders(LF_RWSEM_READ, lock) != 0 ||
      lf_half_word_at(lock + LF_OFFSET(rw_semaphore, osq)) - 1 >= lf_blame_settings.cpu_count)
    return 0;
  const __u64 owner = lf_owner(LF_RWSEM_WRITE, lock);
  const __u64 stack = lf_is_kernel_address(owner) ? (__u64)LF_OF_TASK(owner, stack) : 0;
  return lf_is_kernel_address(stack) && stack % LF_PAGE_SIZE == 0 && owner != bpf_get_current_task() &&
         lf_is_on_cpu(owner);
}

// The spinner keeps the lock's address in a register, or has just saved that on its stack. 0 if it is in
// neither.
LF_INLINE __u64 lf_rwsem_spun_for(void* context) {
  enum { STACK_WORDS = 24 };
  const __u64 registers = (__u64)BPF_CORE_READ((struct bpf_perf_event_data_kern*)context, regs);
  const __u64 stack = lf_word_at(registers + LF_USER_SP_AT);
  for (int i = 0; i < LF_SAVED_REGISTERS + STACK_WORDS; i++) {
    const __u64 word = lf_word_at(i < LF_SAVED_REGISTERS ? registers + i * sizeof word
                                                         : stack + (i - LF_SAVED_REGISTERS) * sizeof word);
    if (lf_is_spun_for(word)) return word;
  }
  return 0;
}

// Ends this CPU's spin, if it has one. A tick can interrupt the other callers, hence the exchange.
__noinline int lf_end_spin(struct lf_spin* spin) {
  const __u64 address = spin && !lf_control.stopped ? __sync_lock_test_and_set(&spin->address, 0) : 0;
  struct lf_wait_totals* totals = lf_totals_here();
  struct lf_wait* wait = address ? lf_sleeping_wait_of(spin->total.tid) : 0;
  if (!totals || !wait || wait->address != address || wait->since != spin->since) return 0;
  const __u64 now = bpf_ktime_get_ns(), likely_end = spin->seen + lf_blame_settings.period / 2;
  const __u64 end = likely_end < now ? likely_end : now;
  if (wait->since) totals->times.in_waits += end - wait->since;
  if (wait->is_timed && end - wait->since >= lf_blame_settings.over) {
    lf_add_to_total(&spin->total, wait, end);
    lf_report_total(&spin->total);
  }
  lf_close_wait(wait, spin->total.tid);
  return 0;
}

LF_INLINE void lf_begin_spin(void* context, struct lf_spin* spin, __u64 address, __u64 now) {
  const __u64 task = bpf_get_current_task(), likely_start = now - lf_blame_settings.period / 2;
  const __u32 tid = bpf_get_current_pid_tgid();
  struct lf_wait* wait = lf_open_wait(tid, address, LF_WAIT_WRITES);
  if (!wait) return;
  lf_start_timing(wait, task, tid, likely_start > lf_control.started ? likely_start : now, 0);
  lf_publish_wait(wait, address);
  lf_sample_own_wait_if_due(context, wait);
  // By its end the task may be in another system call.
  lf_start_total(&spin->total, wait, task, tid);
  spin->total.slot = LF_NO_SLOT;
  spin->since = wait->since;
  spin->address = address;
}

// Begins, extends or ends this CPU's spin, by what its tick has interrupted.
// It is not inlined, since the sampling of holders needs all of the stack that Linux 6.1 allows.
static __noinline void lf_time_spin(void* context, struct lf_spin* spin, int in_kernel, __u64 now) {
  if (!lf_blame_settings.times_spins || !lf_control.started) return;
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u64 address =
      in_kernel && tid && lf_is_in_optimistic_spin(context) ? lf_rwsem_spun_for(context) : 0;
  if (spin->address && (spin->address != address || spin->total.tid != tid)) lf_end_spin(spin);
  if (address && !lf_sleeping_wait_of(tid)) lf_begin_spin(context, spin, address, now);
  const struct lf_wait* wait = spin->address ? lf_sleeping_wait_of(tid) : 0;
  if (!wait) return;
  spin->seen = now;
  if (wait->entry - 1U < LF_CONTENDED_ENTRIES) lf_hold_at(wait->entry - 1U)->spun_for = now;
}

// With the arguments of lock:contention_begin. Returns whether the wait is in the table already, as a spin.
LF_INLINE int lf_goes_on_from_spin(const __u64* arguments) {
  struct lf_blame_cpu* cpu = lf_blame_settings.times_spins ? lf_here() : 0;
  if (!cpu || !cpu->spin.address || (lf_classes_waited_for(arguments[1]) & LF_CPU_CLASSES)) return 0;
  if ((__u32)arguments[1] == LF_WAIT_WRITES && cpu->spin.total.tid == (__u32)bpf_get_current_pid_tgid() &&
      __sync_val_compare_and_swap(&cpu->spin.address, arguments[0], 0) == arguments[0])
    return 1;
  return lf_end_spin(&cpu->spin);
}

LF_INLINE void lf_end_spin_at_switch(void) {
  struct lf_blame_cpu* cpu = lf_blame_settings.times_spins ? lf_here() : 0;
  if (cpu && cpu->spin.address) lf_end_spin(&cpu->spin);
}
