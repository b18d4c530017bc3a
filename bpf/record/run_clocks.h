// SPDX-License-Identifier: MIT OR GPL-2.0
// Keeps a run clock for whatever has a counter of cycles to itself: each task of the target, or in a
// recording of the whole system each CPU.
#pragma once

#include "bpf/abi/run_clock.h"
#include "bpf/record/tasks.h"

// By the task's address, or the CPU's number.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u64);
  __type(value, struct lf_run_clock);
} lf_run_clocks SEC(".maps");

static const struct lf_run_clock lf_new_run_clock = {};

LF_INLINE __u64 lf_run_clock_key(__u64 task) {
  return lf_target.is_system_wide ? bpf_get_smp_processor_id() : task;
}

__noinline int lf_set_run_clock(__u64 key, int runs, int may_create, __u64 cpu_time) {
  struct lf_run_clock* clock = bpf_map_lookup_elem(&lf_run_clocks, &key);
  if (!clock && may_create && bpf_map_update_elem(&lf_run_clocks, &key, &lf_new_run_clock, BPF_NOEXIST) == 0)
    clock = bpf_map_lookup_elem(&lf_run_clocks, &key);
  if (clock) lf_set_running(clock, runs != 0, bpf_ktime_get_ns(), cpu_time);
  return 0;
}

// With the arguments of sched_switch.
LF_INLINE void lf_switch_run_clocks(const __u64* arguments, const struct lf_recording* recording) {
  const struct task_struct *previous = (void*)arguments[1], *next = (void*)arguments[2];
  const __u32 leaving = bpf_get_current_pid_tgid(), coming = next->pid;
  const __u64 key = lf_run_clock_key(bpf_get_current_task());
  if (lf_target.is_system_wide) {
    if (leaving == 0 || coming == 0) lf_set_run_clock(key, coming != 0, 0, 0);
    return;
  }
  if ((__u32)arguments[3] & LF_TASK_DEAD) {
    bpf_map_delete_elem(&lf_run_clocks, &key);
  } else if (lf_is_followed(leaving)) {
    lf_set_run_clock(key, 0, 0, previous->se.sum_exec_runtime);
  }
  if (recording->started && lf_is_followed(coming))
    lf_set_run_clock(lf_address_of(next), 1, 1, next->se.sum_exec_runtime);
}

// The nanoseconds that the current task's sample of `period` cycles stands for.
__noinline __u64 lf_time_of_cycles(__u32 index, __u64 period) {
  // The kernel pauses an event for a tick or so. After a longer gap it was off, as on a CPU that was offline.
  enum { LONGEST_PAUSE_NS = 20 * 1000 * 1000, NS_IN_A_MS = 1000 * 1000 };
  const volatile struct lf_event* event = &lf_settings.events[index % LF_MAX_EVENTS];
  const __u64 key = lf_run_clock_key(bpf_get_current_task());
  const __u32 tid = bpf_get_current_pid_tgid();
  // An idle CPU counts cycles only now and then, such as in interrupts, so no clock can tell for how long.
  if (tid != 0 && lf_is_followed(tid)) {
    struct lf_run_clock* clock = bpf_map_lookup_elem(&lf_run_clocks, &key);
    if (!clock) lf_set_run_clock(key, 1, 1, 0);
    const __u64 time = clock ? lf_run_since_sample(clock, index, bpf_ktime_get_ns()) : ~0ULL;
    // Nothing makes up for a skipped switch in a CPU's clock, which then stands still while tasks run.
    const int is_late = lf_target.is_system_wide && clock && time == 0 && !(clock->state & 1);
    if (!is_late && time <= 4 * event->nanoseconds + LONGEST_PAUSE_NS) return time;
  }
  return period * NS_IN_A_MS / event->cycles_in_a_ms;
}
