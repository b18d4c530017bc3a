// SPDX-License-Identifier: MIT OR GPL-2.0
// Puts in the table the waits that began before the tracepoints were attached. One pass over all tasks
// reports those that sleep, lockfilter::adopt_old_waits() works out what for, and it then runs a program for
// each.
#pragma once

#include "bpf/track/unreported/switches.h"

LF_INLINE int lf_report_sleeper(struct bpf_iter__task* context, int wants_unreported) {
  static struct lf_sleeper sleeper;  // Only one pass runs at a time.
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u64 task = lf_address_of(visited);
  sleeper.task = task;
  sleeper.switches = lf_switch_count(task);
  // Idle kernel threads say so.
  if (lf_is_on_cpu(task) || (LF_OF_TASK(task, __state) & LF_TASK_NOLOAD)) return 0;
  sleeper.unreported.lock_class = LF_NO_CLASS;
  if (wants_unreported) lf_find_old_unreported_wait(&sleeper.unreported, task);
  static struct lf_callers callers;
  if (wants_unreported && lf_looks_for_grace_periods() && lf_is_blocked(LF_OF_TASK(task, __state)) &&
      bpf_get_task_stack(visited, &callers, sizeof callers, 0) > 0)
    lf_waits_for_grace_period(&sleeper.unreported, &callers);
  // A stack too shallow to read this much of has no room for any other wait.
  if (LF_UNREADABLE(sleeper.words, lf_saved_stack_pointer(task)) && !sleeper.unreported.lock_class) return 0;
  sleeper.since = bpf_ktime_get_ns() - lf_time_off_cpu(task);
  sleeper.mm = (__u64)LF_OF_TASK(task, mm);
  bpf_get_task_stack(visited, sleeper.callers, sizeof sleeper.callers, 0);
  bpf_seq_write(context->meta->seq, &sleeper, sizeof sleeper);
  return 0;
}

// The arguments of that program.
struct lf_old_wait {
  __u64 task, switches;
  __u64 address, flags;  // As lock:contention_begin would have given them.
  __u64 is_spinning;
};

LF_INLINE int lf_goes_on(const struct lf_old_wait* old) {
  return (old->is_spinning || !lf_is_on_cpu(old->task)) && lf_switch_count(old->task) == old->switches;
}

LF_INLINE struct lf_wait* lf_open_old_wait(const struct lf_old_wait* old) {
  const __u32 tid = lf_tid_of(old->task);
  if (!lf_goes_on(old) || lf_sleeping_wait_of(tid)) return 0;
  if (old->flags >> LF_WAIT_CLASS_SHIFT) lf_note_task(tid);
  return lf_open_wait(tid, old->address, old->flags);
}

// If the task has run meanwhile, its end may have found nothing to close.
LF_INLINE void lf_publish_old_wait(struct lf_wait* wait, const struct lf_old_wait* old) {
  const __u64 since = wait->since;
  __sync_lock_test_and_set(&wait->address, old->address);
  if (!lf_goes_on(old) && wait->address && wait->since == since) lf_close_wait(wait, lf_tid_of(old->task));
}
