// SPDX-License-Identifier: MIT OR GPL-2.0
// Translates a process's addresses as an x86-64 processor does, through the kernel's map of all memory. It
// builds as BPF and as host code.
#pragma once

#include "arch/addresses.h"

// KASLR moves the direct map in steps of this.
enum { LF_DIRECT_MAP_ALIGNMENT = 1 << 30, LF_MAX_PAGE_TABLE_LEVELS = 5 };

struct lf_page_walk {
  __u64 direct_map, address;
  // In the direct map: the entry to read next. Once it is done, the byte, or 0 if its page is not in memory.
  __u64 place;
  __u32 shift, is_done;
};

LF_INLINE void lf_enter_page_table(struct lf_page_walk* walk, __u64 table) {
  walk->place = table + (walk->address >> walk->shift) % 512 * sizeof(__u64);
}

// Only with five levels does the direct map start this low.
LF_INLINE int lf_has_five_levels(__u64 direct_map) { return direct_map < 0xffff800000000000; }

// `top` is the mm's pgd.
LF_INLINE struct lf_page_walk lf_start_page_walk(__u64 top, __u64 direct_map, __u64 address) {
  struct lf_page_walk walk = {direct_map, address, 0, lf_has_five_levels(direct_map) ? 48U : 39U, 0};
  lf_enter_page_table(&walk, top);
  return walk;
}

// Takes the word at its place.
LF_INLINE void lf_continue_page_walk(struct lf_page_walk* walk, __u64 entry) {
  enum { PRESENT = 1, IS_HUGE = 1 << 7, NO_ACCESS = 1 << 8, BITS_OF_LEVEL = 9, LARGEST_PAGE_SHIFT = 30 };
  // The bit that marks encrypted memory is above those of the frame.
  const __u64 frame_bits = (1ULL << (lf_has_five_levels(walk->direct_map) ? 51 : 46)) - 1;
  const int is_page =
      walk->shift == LF_PAGE_SHIFT || (walk->shift <= LARGEST_PAGE_SHIFT && (entry & IS_HUGE) != 0);
  const int is_there = (entry & (is_page ? PRESENT | NO_ACCESS : PRESENT)) != 0;
  // NUMA balancing takes away access to idle pages, and the kernel then stores the frame inverted.
  const __u64 frame = ((entry & PRESENT) != 0 ? entry : ~entry) & frame_bits;
  const __u64 offset_bits = (1ULL << (is_page ? walk->shift : (__u32)LF_PAGE_SHIFT)) - 1;
  const __u64 start = walk->direct_map + (frame & ~offset_bits);
  walk->shift -= BITS_OF_LEVEL;
  walk->is_done = is_page || !is_there;
  walk->place = is_there ? start + (walk->address & offset_bits) : 0;
  if (!walk->is_done) lf_enter_page_table(walk, start);
}
