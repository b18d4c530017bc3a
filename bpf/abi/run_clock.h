// SPDX-License-Identifier: MIT OR GPL-2.0
// The time that a sample of cycles stands for. It builds as BPF and as host code.
//
// The kernel adjusts the period to keep a frequency by the wall clock, so a task that sleeps briefly is
// sampled far more often while it runs. And a cycle has no fixed length. So a sample weighs what its task has
// run since the sample before, by a clock that stands still while the task is off the CPU.
#pragma once

#include "bpf/abi/record.h"

// Of one task, or of all the tasks of a CPU.
struct lf_run_clock {
  // Bit 0 is set while it runs. Above that is the time at which it would have read 0, or while it stands
  // still its reading. A sample can interrupt a context switch, so one store has to start or stop it.
  __u64 state;
  __u64 sampled[LF_MAX_EVENTS];  // Its reading at each event's last sample.
  __u64 reading, cpu_time;       // Its own, and the scheduler's for the task, at the latest switch.
};

// `cpu_time` is the task's, or 0. It makes up for a switch at which the kernel has skipped our program.
LF_INLINE void lf_set_running(struct lf_run_clock* clock, __u64 runs, __u64 now, __u64 cpu_time) {
  const __u64 state = clock->state;
  if ((state & 1) != runs) {
    clock->reading = runs ? state >> 1 : now - (state >> 1);
  } else if (cpu_time && clock->cpu_time) {
    clock->reading += cpu_time - clock->cpu_time;
  } else {
    return;
  }
  clock->cpu_time = cpu_time;
  *(volatile __u64*)&clock->state = (runs ? now - clock->reading : clock->reading) << 1 | runs;
}

LF_INLINE __u64 lf_run_since_sample(struct lf_run_clock* clock, __u32 event, __u64 now) {
  const __u64 state = clock->state, reading = (state & 1) != 0 ? now - (state >> 1) : state >> 1;
  __u64* const sampled = &clock->sampled[event % LF_MAX_EVENTS];
  if ((__s64)(reading - *sampled) <= 0) return 0;
  const __u64 time = reading - *sampled;
  *sampled = reading;
  return time;
}
