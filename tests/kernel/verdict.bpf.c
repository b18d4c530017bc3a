// SPDX-License-Identifier: MIT OR GPL-2.0
// Runs the evaluator on a made-up sample, since perf_event programs cannot be run by hand.
#include "bpf/evaluator.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct lf_sample given;

SEC("raw_tp")
int lf_verdict_on_given(void) {
  struct lf_sample sample = given;
  sample.words[LF_COMM] = bpf_get_current_task() + LF_OFFSET(task_struct, comm);
  return lf_verdict(&sample);
}
