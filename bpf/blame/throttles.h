// SPDX-License-Identifier: MIT OR GPL-2.0
// The stack of a task is taken as it comes back to a CPU, when no limit keeps it back any more. So what
// throttled it is noted while it is away. Tasks that share a note overwrite each other's, which only loses
// it.
#pragma once

#include "bpf/blame/state.h"

struct lf_noted_throttles {
  __u32 tid, switches;
  struct lf_throttles throttles;
};

LF_INLINE struct lf_noted_throttles* lf_noted_throttles_of(__u32 tid) {
  enum { NOTES = 2048 };
  static struct lf_noted_throttles notes[NOTES];
  return &notes[lf_within(tid, NOTES)];
}

LF_INLINE int lf_has_noted_throttles(__u32 tid, __u32 switches) {
  const struct lf_noted_throttles* note = lf_noted_throttles_of(tid);
  return note->tid == tid && note->switches == switches;
}

// Whether a sample that finds a holder in that state is to have them noted.
LF_INLINE int lf_lacks_throttles(__u32 tid, __u32 switches, __u32 state) {
  if (state == LF_PREEMPTED) return 0;
  return !lf_has_noted_throttles(tid, switches) ||
         (state == LF_THROTTLED && !lf_noted_throttles_of(tid)->throttles.cpu);
}

__noinline int lf_note_throttles(__u64 task) {
  const __u32 tid = lf_tid_of(task), switches = lf_switch_count(task);
  struct lf_noted_throttles* note = lf_noted_throttles_of(tid);
  if (lf_has_noted_throttles(tid, switches)) {
    note->throttles.cpu = lf_throttled_group_of(task);
    return 0;
  }
  lf_find_throttles(&note->throttles, task);
  lf_order_stores();  // These two publish it, for the CPU that the task comes back to.
  note->tid = tid;
  note->switches = switches;
  return 0;
}

// Takes the stack of a task that is off the CPU, or just coming back.
LF_INLINE void lf_take_off_cpu_stack(struct task_struct* task, struct lf_frames* stack) {
  lf_take_stack_of(task, stack);
  if (!lf_has_noted_throttles(task->pid, task->nvcsw + task->nivcsw)) return;
  lf_order_loads();
  const struct lf_throttles* noted = &lf_noted_throttles_of(task->pid)->throttles;
  struct lf_throttles* found = &stack->objects.throttles;
  if (!found->cpu) found->cpu = noted->cpu;
  if (!found->io[0]) found->io[0] = noted->io[0];
  if (!found->io[1]) found->io[1] = noted->io[1];
}
