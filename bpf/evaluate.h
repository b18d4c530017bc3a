// SPDX-License-Identifier: MIT OR GPL-2.0
// The evaluator. It builds as BPF and as host code.
#pragma once

#include "bpf/program.h"

// The includer defines this, for the steps that read kernel memory.
int lf_ask_kernel(struct lf_sample* sample, __u32 index);

LF_INLINE __u64 lf_glob_advance(const struct lf_glob* glob, __u64 state, __u8 byte) {
  return (state << 1 & glob->advances[byte]) | (state & glob->stars);
}

LF_INLINE __u32 lf_compare(const volatile struct lf_step* step, const struct lf_sample* sample) {
  const __u32 word = step->word;
  if (word >= LF_WORDS || (sample->unknown_words >> word & 1) != 0) return LF_UNKNOWN;
  return (sample->words[word] & step->mask) - step->low <= step->span ? LF_TRUE : LF_FALSE;
}

// Adding `*zero` hides the cursors from the verifier, which would otherwise walk every pair of positions.
// It does know each step, since the steps are visited in order.
LF_INLINE enum lf_truth lf_evaluate(const volatile struct lf_program* program, struct lf_sample* sample,
                                    const volatile __u64* zero) {
  __u64 strict = *zero;
  __u64 lenient = *zero;
  const __u64 count = program->step_count;
  for (__u64 i = 0; i < LF_MAX_STEPS && i < count; i++) {
    if (strict != i && lenient != i) continue;
    const volatile struct lf_step* step = &program->steps[i];
    const __u32 truth = step->op == LF_COMPARE ? lf_compare(step, sample) : (__u32)lf_ask_kernel(sample, i);
    if (truth >= LF_TRUTHS) return LF_UNKNOWN;
    if (strict == i) strict = *zero + step->next[LF_STRICT][truth];
    if (lenient == i) lenient = *zero + step->next[LF_LENIENT][truth];
    if ((strict & lenient & LF_FINISHED) != 0) break;
  }
  if (strict == LF_ACCEPT) return LF_TRUE;
  return lenient == LF_ACCEPT ? LF_UNKNOWN : LF_FALSE;
}
