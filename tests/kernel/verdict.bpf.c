// SPDX-License-Identifier: MIT OR GPL-2.0
// Runs the evaluator on a made-up sample, since perf_event programs cannot be run by hand.
#include "bpf/filter/verdict.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct lf_sample given;

SEC("raw_tp")
int lf_verdict_on_given(void) {
  struct lf_sample sample = given;
  sample.words[LF_COMM] = lf_comm_of(bpf_get_current_task());
  return lf_verdict(&sample);
}
