// SPDX-License-Identifier: MIT OR GPL-2.0
// The evaluator. It builds as BPF and as host code.
#pragma once

#include "bpf/abi/program.h"

// Gives a step's lf_truth. In BPF it is a global function, which the verifier checks only once: inlined
// comparisons take 6.18's past its limit at about 90 steps.
typedef int lf_answer_function(struct lf_sample* sample, __u32 index);

LF_INLINE __u64 lf_glob_advance(const struct lf_glob* glob, __u64 state, __u8 byte) {
  return (state << 1 & glob->advances[byte]) | (state & glob->stars);
}

LF_INLINE int lf_in_range(const volatile struct lf_step* step, const struct lf_sample* sample) {
  const __u64 word = step->word;
  return word < LF_WORDS && (sample->words[word] & step->mask) - step->low <= step->span;
}

LF_INLINE __u32 lf_compare(const volatile struct lf_step* step, const struct lf_sample* sample) {
  if ((sample->unknown_words >> step->word & 1) != 0) return LF_UNKNOWN;
  return lf_in_range(step, sample) ? LF_TRUE : LF_FALSE;
}

LF_INLINE __u64 lf_opening_step(const volatile struct lf_program* program, const struct lf_sample* sample,
                                __u64 count, __u64 position, const __u64 index) {
  if (index >= count) return position;  // First, since every verifier can decide it and drop the step.
  const volatile struct lf_step* step = &program->steps[index];
  if (position != index || step->op != LF_COMPARE) return position;
  return lf_in_range(step, sample) ? step->next[LF_STRICT][LF_TRUE] : step->next[LF_STRICT][LF_FALSE];
}

// Comparisons of known words need one cursor only. Unrolled, each is a few instructions once the
// verifier has cut out the branches that the table rules out. Returns where to go on.
LF_INLINE __u64 lf_opening_comparisons(const volatile struct lf_program* program,
                                       const struct lf_sample* sample) {
  __u64 position = 0;
  if (sample->unknown_words != 0) return position;
  const __u64 count = program->step_count;
  // Written out, since clang 19 does not unroll such a loop.
#define LF_STEP(index) position = lf_opening_step(program, sample, count, position, index)
#define LF_FOUR_STEPS(first) LF_STEP(first), LF_STEP((first) + 1), LF_STEP((first) + 2), LF_STEP((first) + 3)
  LF_FOUR_STEPS(0), LF_FOUR_STEPS(4), LF_FOUR_STEPS(8);
#undef LF_FOUR_STEPS
#undef LF_STEP
  return position;
}

// Adding `*zero` hides the cursors from the verifier, which would otherwise walk every pair of positions.
// It does know each step, since the steps are visited in order.
LF_INLINE enum lf_truth lf_evaluate(const volatile struct lf_program* program, struct lf_sample* sample,
                                    const volatile __u64* zero, lf_answer_function* answer) {
  const __u64 position = lf_opening_comparisons(program, sample);
  if (position >= LF_FINISHED) return position == LF_ACCEPT ? LF_TRUE : LF_FALSE;

  __u64 strict = *zero + position;
  __u64 lenient = *zero + position;
  const __u64 count = program->step_count;
  for (__u64 i = 0; i < LF_MAX_STEPS && i < count; i++) {
    if (strict != i && lenient != i) continue;
    const volatile struct lf_step* step = &program->steps[i];
    const __u32 truth = answer(sample, i);
    if (truth >= LF_TRUTHS) return LF_UNKNOWN;
    if (strict == i) strict = *zero + step->next[LF_STRICT][truth];
    if (lenient == i) lenient = *zero + step->next[LF_LENIENT][truth];
    if ((strict & lenient & LF_FINISHED) != 0) break;
  }
  if (strict == LF_ACCEPT) return LF_TRUE;
  return lenient == LF_ACCEPT ? LF_UNKNOWN : LF_FALSE;
}
