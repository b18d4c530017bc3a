// SPDX-License-Identifier: MIT OR GPL-2.0
// The entries of arm64's page tables, with pages of 4 KiB.
#pragma once

#include "base/inline.h"

enum { LF_ENTRY_IS_VALID = 1, LF_ENTRY_IS_TABLE_OR_PAGE = 2 };

// The direct map takes the lower half of the kernel's addresses, so any place in it tells their width.
LF_INLINE __u32 lf_shift_of_top_table(__u64 top, __u64 direct_map __attribute__((unused))) {
  return top < 0xffff000000000000 ? 48 : top < 0xffffff8000000000 ? 39 : 30;
}

LF_INLINE int lf_is_huge_page(__u64 entry) { return (entry & LF_ENTRY_IS_TABLE_OR_PAGE) == 0; }

// NUMA balancing makes the entry of an idle page invalid, and leaves its other bit, which swap entries lack.
LF_INLINE int lf_is_in_memory(__u64 entry, int is_page __attribute__((unused)), int is_last) {
  return (entry & (is_last ? LF_ENTRY_IS_TABLE_OR_PAGE : LF_ENTRY_IS_VALID)) != 0;
}

LF_INLINE __u64 lf_frame_in(__u64 entry, __u64 direct_map __attribute__((unused))) {
  return entry & ((1ULL << 50) - 1);
}
