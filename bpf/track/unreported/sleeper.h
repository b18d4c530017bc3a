// SPDX-License-Identifier: MIT OR GPL-2.0
// The top of a sleeper's kernel stack, which has its entry in a wait queue.
#pragma once

#include "bpf/kernel/activity.h"
#include "bpf/track/state.h"

enum { LF_TOP_WORDS = 128 };

struct lf_stack_top {
  __u64 task, start, count;
  __u64 words[LF_TOP_WORDS];
};

struct lf_wait_functions lf_wait_functions = {};

LF_INLINE int lf_looks_for(const __u32 classes) { return (lf_watches.unreported_classes & classes) != 0; }

LF_INLINE void lf_read_stack_top(struct lf_stack_top* top) {
  __u64 size = lf_user_registers_of(top->task) - top->start;
  if (size > sizeof top->words) size = sizeof top->words;
  barrier_var(size);
  top->count = size <= sizeof top->words && bpf_probe_read_kernel(top->words, size, (void*)top->start) == 0
                   ? size / sizeof(__u64)
                   : 0;
}

// The next word from `from` on that points to the sleeper itself, or -1.
__noinline int lf_find_self(const struct lf_stack_top* top, __u32 from) {
  if (!top) return -1;
  // Four at a time, since most words are not.
  for (__u32 group = 0; group < LF_TOP_WORDS / 4; group++) {
    const __u64 first = lf_within(from + group * 4, LF_TOP_WORDS * 2);
    if (first >= top->count || first > LF_TOP_WORDS - 4) break;
    if (top->words[first] == top->task) return first;
    if (top->words[first + 1] == top->task) return first + 1;
    if (top->words[first + 2] == top->task) return first + 2;
    if (top->words[first + 3] == top->task) return first + 3;
  }
  return -1;
}

LF_INLINE __u64 lf_address_of_word(const struct lf_stack_top* top, __u32 index) {
  return top->start + index * sizeof(__u64);
}

// What follows the entry in its queue, which for the latest to come is the head. 0 if it is in no queue, as
// one from an earlier wait is not.
LF_INLINE __u64 lf_next_in_queue(__u64 entry) {
  const __u64 link = entry + LF_OFFSET(wait_queue_entry, entry), next = lf_word_or_zero(0, link);
  return next != link && lf_is_kernel_address(next) &&
                 lf_word_or_zero(0, next + LF_OFFSET(list_head, prev)) == link
             ? next
             : 0;
}
