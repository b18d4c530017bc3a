// SPDX-License-Identifier: MIT OR GPL-2.0
// With no tracepoint of its own, such a wait begins as its task leaves the CPU, and ends as it is back. Both
// are seen at sched_switch, so a lock that is free pays nothing.
#pragma once

#include "bpf/track/noted_tasks.h"
#include "bpf/track/unreported/find.h"
#include "bpf/track/unreported/grace_period.h"
#include "bpf/track/wait_updates.h"

struct lf_switch_scratch {
  struct lf_unreported_wait wait;
  struct lf_stack_top top;
  struct lf_futex_words words;
  struct lf_callers callers;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_switch_scratch);
} lf_switch_scratch SEC(".maps");

// For sched_waking, which like sched_switch runs with interrupts off, and so can share its memory.
LF_INLINE int lf_is_woken_in_passing(const struct lf_wait* wait, void* context) {
  const __u32 only = 0;
  if (!wait->is_unreported || !LF_IS(LF_PERCPU_WRITE, wait->classes)) return 0;
  struct lf_switch_scratch* scratch = bpf_map_lookup_elem(&lf_switch_scratch, &only);
  return !scratch || bpf_get_stack(context, &scratch->callers, sizeof scratch->callers, 0) <= 0 ||
         lf_is_backing_off(&scratch->callers);
}

// A quick test, with the arguments of sched_switch.
LF_INLINE int lf_may_leave_to_wait(const __u64* arguments) {
  const __u32 state = arguments[3];
  return state != 0 && !(__u8)arguments[0] &&
         lf_may_be_unreported_wait(state, lf_syscall_register_of((void*)arguments[1]));
}

// The wait of the task that leaves, from the arguments of sched_switch. Null if it has none.
LF_INLINE struct lf_unreported_wait* lf_wait_on_leaving(const __u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  const __u32 state = arguments[3], only = 0;
  if (!lf_may_leave_to_wait(arguments)) return 0;
  struct lf_switch_scratch* scratch = bpf_map_lookup_elem(&lf_switch_scratch, &only);
  if (!scratch || (!(state & LF_TASK_INTERRUPTIBLE) && lf_sleeping_wait_of(previous->pid))) return 0;
  // The arguments are on its stack, just below the scheduler's frames.
  scratch->top.task = bpf_get_current_task();
  scratch->top.start = lf_address_of((void*)arguments);
  lf_find_unreported_wait(&scratch->wait, &scratch->top, state);
  if (scratch->wait.lock_class == LF_FUTEX_UNSURE) lf_classify_own_futex(&scratch->wait, &scratch->words);
  if (lf_looks_for_grace_periods() && lf_is_blocked(state) &&
      bpf_get_stack((void*)arguments, &scratch->callers, sizeof scratch->callers, 0) > 0)
    lf_waits_for_grace_period(&scratch->wait, &scratch->callers);
  return scratch->wait.lock_class != LF_NO_CLASS ? &scratch->wait : 0;
}

// The caller publishes it.
LF_INLINE struct lf_wait* lf_open_unreported_wait(__u32 tid, const struct lf_unreported_wait* found) {
  lf_note_task(tid);
  return lf_open_wait(tid, found->address, found->lock_class << LF_WAIT_CLASS_SHIFT);
}

// Null unless the task has a wait that its return to a CPU has to close.
LF_INLINE struct lf_wait* lf_unreported_wait_of(__u32 tid) {
  struct lf_wait* wait = lf_is_noted(tid) ? lf_unlikely_wait_of(tid) : 0;
  return wait && wait->is_unreported ? wait : 0;
}
