// SPDX-License-Identifier: MIT OR GPL-2.0
// What the scheduler's words say of a task that is off the CPU.
#pragma once

#include "base/inline.h"

// Bits of task_struct.__state.
enum {
  LF_TASK_INTERRUPTIBLE = 1,
  LF_TASK_UNINTERRUPTIBLE = 2,
  LF_TASK_STOPPED = 4,
  LF_TASK_TRACED = 8,
  LF_TASK_DEAD = 0x80,
  LF_TASK_WAKEKILL = 0x100,
  LF_TASK_NOLOAD = 0x400,
  LF_TASK_RTLOCK_WAIT = 0x1000,
  LF_TASK_FROZEN = 0x8000,
};

// Whether it sleeps in a way that at most SIGKILL ends. Idle kernel threads do too, but say so.
LF_INLINE int lf_is_blocked(__u32 state) {
  return (state & (LF_TASK_UNINTERRUPTIBLE | LF_TASK_RTLOCK_WAIT)) != 0 && (state & LF_TASK_NOLOAD) == 0;
}

// As perfdata::State.
enum lf_task_state { LF_RUNNING, LF_SLEEPING, LF_PREEMPTED, LF_THROTTLED };

// One that was preempted as it prepared to sleep is still queued, and could run. Two kinds of sleeper are
// queued too: since 6.12 (152e11f6df29) one whose removal is delayed, and with 6.18's proxy execution a
// mutex's waiter.
LF_INLINE int lf_could_run(__u32 state, int on_rq, int sched_delayed, __u64 blocked_on) {
  return state == 0 || (on_rq != 0 && sched_delayed == 0 && blocked_on == 0);
}
