// SPDX-License-Identifier: MIT OR GPL-2.0
// What the scheduler's words say of a task that is off the CPU.
#pragma once

#include "base/inline.h"

// As perfdata::State.
enum lf_task_state { LF_RUNNING, LF_SLEEPING, LF_PREEMPTED, LF_THROTTLED };

// One that was preempted as it prepared to sleep is still queued, and could run. Two kinds of sleeper are
// queued too: since 6.12 (152e11f6df29) one whose removal is delayed, and with 6.18's proxy execution a
// mutex's waiter.
LF_INLINE int lf_could_run(__u32 state, int on_rq, int sched_delayed, __u64 blocked_on) {
  return state == 0 || (on_rq != 0 && sched_delayed == 0 && blocked_on == 0);
}
