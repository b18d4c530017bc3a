// SPDX-License-Identifier: MIT OR GPL-2.0
// Times another perf_event program on real samples. A tail call from a subprogram returns to its caller.
#include "bpf/kernel/types.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// The kernel allows 33 tail calls a run, and lockfilter's stub makes one of its own.
enum { RUNS = 16 };

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} subject SEC(".maps");

__u64 nanoseconds, runs, kept;

static __noinline int run_subject(void* context) {
  bpf_tail_call(context, &subject, 0);
  int never = 0;
  barrier_var(never);
  return never;
}

SEC("perf_event")
int time_subject(void* context) {
  int verdicts = 0;
  const __u64 start = bpf_ktime_get_ns();
#pragma unroll
  for (int i = 0; i < RUNS; i++) verdicts += run_subject(context);
  nanoseconds += bpf_ktime_get_ns() - start;
  runs += RUNS;
  kept += verdicts;
  return 0;
}

SEC("perf_event")
int empty(void) { return 1; }
