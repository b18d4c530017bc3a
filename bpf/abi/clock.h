// SPDX-License-Identifier: MIT OR GPL-2.0
// What a task has been doing since its last context switch. It builds as BPF and as host code.
#pragma once

#include "bpf/abi/task_state.h"
#include "bpf/abi/waits.h"

// The time of the target's tasks. The first four are all of it, as the scheduler sees it. A wait for a lock
// is partly on the CPU and partly off it.
struct lf_times {
  __u64 on_cpu, runnable, asleep, off_cpu_in_waits;
  __u64 in_waits;
};

struct lf_clock {
  __u64 since, woken;
  __u64 cpu_time;        // The scheduler's count for the task, as of `since`.
  __u64 complete_since;  // From then on, none of its sleeps that spanned an instant has gone unreported.
  __u32 kernel_state;    // As it left the CPU.
  __u8 state;            // An lf_task_state, but never LF_THROTTLED.
  __u8 is_target;
  __u8 has_wake_up;   // The end of this sleep has been reported, so the sleep has to be.
  __u8 awaits_waker;  // The last sleep that was reported timed out, and a retry may tell who holds its lock.
};

struct lf_clock_set {
  __u32 tids[LF_WAYS];
  struct lf_clock clocks[LF_WAYS];
};

// Adds the time from the clock's last change until `now`. `in_wait` is whether it waits for a lock.
LF_INLINE void lf_add_time(struct lf_times* times, const struct lf_clock* clock, int in_wait, __u64 now) {
  if (now <= clock->since) return;
  const __u64 length = now - clock->since;
  if (clock->state == LF_RUNNING) {
    times->on_cpu += length;
  } else if (in_wait) {
    times->off_cpu_in_waits += length;
  } else {
    __u64 sleep = clock->woken >= clock->since && clock->woken < now ? clock->woken - clock->since : length;
    if (clock->state != LF_SLEEPING) sleep = 0;
    times->asleep += sleep;
    times->runnable += length - sleep;
  }
}

// For a clock that is on the wrong side of a switch, since the kernel has skipped our program at the one
// before. The task's CPU time tells when that was.
LF_INLINE void lf_make_up_switch(struct lf_times* times, struct lf_clock* clock, int in_wait, __u64 now,
                                 __u64 cpu_time) {
  const __u64 length = now > clock->since ? now - clock->since : 0;
  const __u64 ran = cpu_time - clock->cpu_time < length ? cpu_time - clock->cpu_time : length;
  const int has_left = clock->state == LF_RUNNING;
  const __u64 then = has_left ? clock->since + ran : now - ran;
  lf_add_time(times, clock, in_wait, then);
  clock->state = !has_left ? LF_RUNNING : clock->woken >= then ? LF_SLEEPING : LF_PREEMPTED;
  clock->since = then;
  if (!has_left) clock->complete_since = then;
}
