// SPDX-License-Identifier: MIT OR GPL-2.0
// Translates a process's addresses as the processor does, through the kernel's map of all memory. It builds
// as BPF and as host code.
#pragma once

#include "arch/addresses.h"

enum { LF_MAX_PAGE_TABLE_LEVELS = 5 };
// A table is a page of words.
#define LF_BITS_OF_LEVEL (LF_PAGE_SHIFT - 3)

#ifdef LF_ON_ARM64
#include "arch/arm64/page_tables.h"
#else
#include "arch/x86/page_tables.h"
#endif

struct lf_page_walk {
  __u64 direct_map, address;
  // In the direct map: the entry to read next. Once it is done, the byte, or 0 if its page is not in memory.
  __u64 place;
  __u32 shift, is_done;
};

LF_INLINE void lf_enter_page_table(struct lf_page_walk* walk, __u64 table) {
  walk->place = table + ((walk->address >> walk->shift) * sizeof(__u64) & (LF_PAGE_SIZE - 1));
}

// `top` is the mm's pgd, and `direct_map` where physical address 0 is mapped.
LF_INLINE struct lf_page_walk lf_start_page_walk(__u64 top, __u64 direct_map, __u64 address) {
  struct lf_page_walk walk = {direct_map, address, 0, lf_shift_of_top_table(top, direct_map), 0};
  lf_enter_page_table(&walk, top);
  return walk;
}

// Takes the word at its place.
LF_INLINE void lf_continue_page_walk(struct lf_page_walk* walk, __u64 entry) {
  const int is_last = walk->shift == LF_PAGE_SHIFT;
  const int is_page = is_last || lf_is_huge_page(entry);
  const int is_there = lf_is_in_memory(entry, is_page, is_last);
  const __u64 offset_bits = (1ULL << (is_page ? walk->shift : LF_PAGE_SHIFT)) - 1;
  const __u64 start = walk->direct_map + (lf_frame_in(entry, walk->direct_map) & ~offset_bits);
  walk->shift -= LF_BITS_OF_LEVEL;
  walk->is_done = is_page || !is_there;
  walk->place = is_there ? start + (walk->address & offset_bits) : 0;
  if (!walk->is_done) lf_enter_page_table(walk, start);
}
