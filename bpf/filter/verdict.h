// SPDX-License-Identifier: MIT OR GPL-2.0
// All that a BPF program includes to evaluate a filter. It describes an lf_sample, with the functions of
// sample.h, and calls lf_decide(). lockfilter::Engine prepares its object for loading.
#pragma once

#include "bpf/abi/evaluate.h"
#include "bpf/filter/lock_test.h"

LF_ARRAY(lf_globs, struct lf_glob);

enum { LF_TEXT_CHUNK = 32, LF_TEXT_CHUNKS = 8 };

__noinline int lf_match_text(__u64 address, __u32 glob_index) {
  const struct lf_glob* glob = LF_USES(ops, LF_MATCH_TEXT) ? bpf_map_lookup_elem(&lf_globs, &glob_index) : 0;
  if (!glob) return LF_UNKNOWN;
  __u64 state = 1;
  for (__u32 chunk = 0; chunk < LF_TEXT_CHUNKS; chunk++) {
    __u8 text[LF_TEXT_CHUNK + 1] = {};
    if (bpf_probe_read_kernel_str(text, sizeof text, (void*)address + chunk * LF_TEXT_CHUNK) < 0) break;
    for (__u32 i = 0; i < LF_TEXT_CHUNK; i++) {
      if (text[i] == 0) return state & glob->done ? LF_TRUE : LF_FALSE;
      state = lf_glob_advance(glob, state, text[i]);
    }
  }
  return LF_UNKNOWN;
}

LF_INLINE int lf_test_field(const volatile struct lf_step* step, const struct lf_sample* sample) {
  if (step->op == LF_COMPARE) return lf_compare(step, sample);
  const __u32 word = step->word;
  if (word >= LF_WORDS || (sample->unknown_words >> word & 1)) return LF_UNKNOWN;
  return lf_match_text(sample->words[word], step->glob);
}

__noinline int lf_answer(struct lf_sample* sample, __u32 index) {
  if (!sample) return LF_UNKNOWN;
  const volatile struct lf_step* step = &lf_program.steps[index % LF_MAX_STEPS];
  if (LF_USES(ops, LF_TEST_LOCK) && step->op == LF_TEST_LOCK) return lf_test_lock(sample, index);
  return lf_test_field(step, sample);
}

// Evaluates the filter for the current task. What is not filled in must be zero.
LF_INLINE enum lf_truth lf_verdict(struct lf_sample* sample) {
  return lf_evaluate(&lf_program, sample, &lf_shared.zero, lf_answer);
}

// lf_verdict(), counted as seen and as kept or undecided. Its callers must not interrupt one another, which
// the kernel ensures among perf_event programs.
LF_INLINE enum lf_truth lf_decide(struct lf_sample* sample) {
  const enum lf_truth verdict = lf_verdict(sample);
  struct lf_cpu* cpu = lf_this_cpu();
  if (cpu) cpu->verdicts[verdict]++;
  return verdict;
}

// For tracepoints and probes, some of which can be interrupted or preempted.
LF_INLINE enum lf_truth lf_decide_atomically(struct lf_sample* sample) {
  const enum lf_truth verdict = lf_verdict(sample);
  struct lf_cpu* cpu = lf_this_cpu();
  if (cpu) __sync_fetch_and_add(&cpu->verdicts[verdict], 1);
  return verdict;
}
