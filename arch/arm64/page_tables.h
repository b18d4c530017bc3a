// SPDX-License-Identifier: MIT OR GPL-2.0
// The entries of arm64's page tables.
#pragma once

#include "base/inline.h"

enum { LF_ENTRY_IS_VALID = 1, LF_ENTRY_IS_TABLE_OR_PAGE = 2 };

// KASLR moves the direct map in steps of this, or with smaller pages than 64 KiB, of twice this.
enum { LF_DIRECT_MAP_ALIGNMENT = 1 << 29 };

// The direct map takes the lower half of the kernel's addresses, so any place in it tells their width.
LF_INLINE __u32 lf_shift_of_top_table(__u64 top, __u64 direct_map __attribute__((unused))) {
  __u32 shift = LF_PAGE_SHIFT;
  for (int level = 1; level < LF_MAX_PAGE_TABLE_LEVELS && ~top >> shift >> LF_BITS_OF_LEVEL != 0; level++)
    shift += LF_BITS_OF_LEVEL;
  return shift;
}

LF_INLINE int lf_is_huge_page(__u64 entry) { return (entry & LF_ENTRY_IS_TABLE_OR_PAGE) == 0; }

// NUMA balancing makes the entry of an idle page invalid, and leaves its other bit, which swap entries lack.
LF_INLINE int lf_is_in_memory(__u64 entry, int is_page __attribute__((unused)), int is_last) {
  return (entry & (is_last ? LF_ENTRY_IS_TABLE_OR_PAGE : LF_ENTRY_IS_VALID)) != 0;
}

LF_INLINE __u64 lf_frame_in(__u64 entry, __u64 direct_map __attribute__((unused))) {
  return entry & ((1ULL << 50) - 1);
}
