// SPDX-License-Identifier: MIT OR GPL-2.0
// Recognises a kernel stack that has been unwound before, since unwinding by ORC tables is slow.
//
// A return address fixes the size of its frame, and so where the next one lies. If the same addresses are at
// the same distances from a hook's context, the unwinder would therefore find the same frames. The outermost
// is not compared: it is the entry code of the one before, and lies beyond a gap of random size.
#pragma once

#include "bpf/abi/record.h"
#include "bpf/track/state.h"

enum {
  LF_KNOWN_SET_BITS = 5,
  LF_KNOWN_WAYS = 4,
  LF_KNOWN_FRAMES = 32,
  LF_SEARCHED_WORDS = 512,
  LF_FRAMES_OF_HOOK = 6,
};

struct lf_known_stack {
  __u16 stack;  // 1 + its entry in the table of stacks, or 0.
  __u16 count;
  __u16 places[LF_KNOWN_FRAMES];     // In words above the context, innermost first.
  __u32 addresses[LF_KNOWN_FRAMES];  // Their low halves, which tell all of the kernel's code apart.
};

// One CPU's. Its user must keep others out.
struct lf_known_stacks {
  struct lf_known_stack sets[1 << LF_KNOWN_SET_BITS][LF_KNOWN_WAYS];
  __u64 misses;
  __u64 frames[LF_MAX_FRAMES];  // As the unwinder has just given them.
  __u64 depth;
  struct lf_known_stack found;
  __u64 words[LF_SEARCHED_WORDS];
};

LF_INLINE struct lf_known_stack* lf_known_stack_at(struct lf_known_stacks* known, __u32 set, __u32 way) {
  return &known->sets[lf_within(set, 1 << LF_KNOWN_SET_BITS)][lf_within(way, LF_KNOWN_WAYS)];
}

__noinline int lf_is_on_stack_now(const struct lf_known_stack* stack, __u64 context) {
  for (__u32 i = 0; stack && i < LF_KNOWN_FRAMES && i < stack->count; i++) {
    __u32 address;
    if (LF_UNREADABLE(address, context + stack->places[i] * sizeof(__u64)) || address != stack->addresses[i])
      return 0;
  }
  return 1;
}

// Returns 1 + the entry of the stack above `context`, or 0 if it is none of that set.
__noinline int lf_recognise_stack(struct lf_known_stacks* known, __u32 set, __u64 context) {
  for (__u32 way = 0; known && way < LF_KNOWN_WAYS; way++) {
    const struct lf_known_stack* stack = lf_known_stack_at(known, set, way);
    if (stack->stack && lf_is_on_stack_now(stack, context)) return stack->stack;
  }
  return 0;
}

// Adds that word to those found, if it is one of the frames. Returns 0 if there is no room for it.
__noinline int lf_add_if_frame(struct lf_known_stacks* known, __u32 place) {
  if (!known) return 0;
  const __u64 word = known->words[lf_within(place, LF_SEARCHED_WORDS)];
  for (__u32 i = 0; i < LF_KNOWN_FRAMES && i < known->depth; i++) {
    if (known->frames[i] != word) continue;
    const __u64 index = known->found.count++;
    known->found.places[lf_within(index, LF_KNOWN_FRAMES)] = place;
    known->found.addresses[lf_within(index, LF_KNOWN_FRAMES)] = word;
    return index < LF_KNOWN_FRAMES;
  }
  return 1;
}

// Whether the words found are the frames, in order, but for the hook's own. A word that is left from an
// earlier call makes one too many, and then nothing tells which is the frame.
__noinline int lf_has_found_just_frames(const struct lf_known_stacks* known) {
  if (!known) return 0;
  const __u64 count = known->found.count, of_hook = known->depth - count;
  if (count < 2 || of_hook > LF_FRAMES_OF_HOOK) return 0;
  for (__u32 i = 0; i < LF_KNOWN_FRAMES && i < count; i++) {
    if (known->found.addresses[i] != (__u32)known->frames[lf_within(of_hook + i, LF_KNOWN_FRAMES)]) return 0;
  }
  return 1;
}

// Remembers where the frames of `stack` lie between `context` and `end`. That reads the whole stack
// and often fails, so it is tried only now and then.
__noinline int lf_learn_stack(struct lf_known_stacks* known, __u32 set, __u32 stack, __u64 context,
                              __u64 end) {
  enum { MISSES_FOR_A_TRY = 4 };
  if (!known || !stack || known->depth > LF_KNOWN_FRAMES || known->misses++ % MISSES_FOR_A_TRY != 0) return 0;
  __u64 size = end - context;
  barrier_var(size);
  if (size > sizeof known->words || bpf_probe_read_kernel(known->words, size, (void*)context) != 0) return 0;
  known->found.count = 0;
  for (__u32 place = 0; place < LF_SEARCHED_WORDS && place * sizeof(__u64) < size; place++) {
    if (lf_may_be_static_address(known->words[place]) && !lf_add_if_frame(known, place)) return 0;
  }
  if (!lf_has_found_just_frames(known)) return 0;
  known->found.count--;
  known->found.stack = stack;
  bpf_probe_read_kernel(lf_known_stack_at(known, set, bpf_get_prandom_u32()), sizeof known->found,
                        &known->found);
  return 0;
}
