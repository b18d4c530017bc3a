// SPDX-License-Identifier: MIT OR GPL-2.0
// The filter for someone else's perf events. Returning 0 drops the sample.
#include "bpf/evaluator.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("?perf_event")
int lf_on_overflow(struct bpf_perf_event_data* context) {
  struct lf_sample sample;
  // Clearing it all would take longer than a simple filter does.
  if (lf_program.ops != LF_BIT(LF_COMPARE) || lf_program.needs_event_type)
    __builtin_memset(&sample, 0, sizeof sample);
  sample.unknown_words = 0;
  lf_describe_overflow(context, &sample);
  return lf_decide(&sample) == LF_TRUE;
}

LF_INLINE int lf_on_trace_event(void) {
  struct lf_sample sample = {.own_rcu_levels = 1};
  lf_describe_task(&sample);
  return lf_decide(&sample) == LF_TRUE;
}

SEC("?tracepoint")
int lf_on_tracepoint(void) { return lf_on_trace_event(); }

SEC("?kprobe")
int lf_on_probe(void) { return lf_on_trace_event(); }
