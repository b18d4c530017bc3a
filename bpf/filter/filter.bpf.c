// SPDX-License-Identifier: MIT OR GPL-2.0
// The filter for someone else's perf events. Returning 0 drops the sample.
#include "bpf/filter/verdict.h"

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

LF_INLINE int lf_on_trace_event(__u8 own_rcu_trace_levels) {
  struct lf_sample sample = {.own_rcu_levels = 1, .own_rcu_trace_levels = own_rcu_trace_levels};
  lf_describe_task(&sample);
  return lf_decide_atomically(&sample) == LF_TRUE;
}

SEC("?tracepoint")
int lf_on_tracepoint(void* context) { return lf_on_trace_event(bpf_get_attach_cookie(context)); }

// At a uprobe the task is in its own code, so every such level is the kernel's way to us.
SEC("?kprobe")
int lf_on_probe(bpf_user_pt_regs_t* registers) {
  return lf_on_trace_event(LF_IS_USER_MODE(*registers) ? 0xff : 0);
}
