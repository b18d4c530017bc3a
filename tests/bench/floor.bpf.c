// SPDX-License-Identifier: MIT OR GPL-2.0
// The least that blame could cost: its tracepoints, with programs that do nothing or only read the clock.
#include "arch/bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile int reads_clock = 0;

#define PROGRAM(section, name) \
  SEC(section "/" #name) int on_##name(void) { return reads_clock && bpf_ktime_get_ns() == 0; }

PROGRAM("raw_tp", sched_switch)
PROGRAM("raw_tp", sched_waking)
PROGRAM("raw_tp", contention_begin)
PROGRAM("raw_tp", contention_end)
PROGRAM("?raw_tp", contended_release)

SEC("perf_event") int on_tick(void) { return 0; }
