// SPDX-License-Identifier: MIT OR GPL-2.0
// The entries of x86-64's page tables.
#pragma once

#include "base/inline.h"

enum { LF_ENTRY_IS_PRESENT = 1, LF_ENTRY_IS_HUGE = 1 << 7, LF_ENTRY_HAS_NO_ACCESS = 1 << 8 };

// KASLR moves the direct map in steps of this.
enum { LF_DIRECT_MAP_ALIGNMENT = 1 << 30 };

// Only with five levels does the direct map start this low.
LF_INLINE int lf_has_five_levels(__u64 direct_map) { return direct_map < 0xffff800000000000; }

LF_INLINE __u32 lf_shift_of_top_table(__u64 top __attribute__((unused)), __u64 direct_map) {
  return lf_has_five_levels(direct_map) ? 48 : 39;
}

LF_INLINE int lf_is_huge_page(__u64 entry) { return (entry & LF_ENTRY_IS_HUGE) != 0; }

// NUMA balancing takes away access to idle pages.
LF_INLINE int lf_is_in_memory(__u64 entry, int is_page, int is_last __attribute__((unused))) {
  return (entry & (is_page ? LF_ENTRY_IS_PRESENT | LF_ENTRY_HAS_NO_ACCESS : LF_ENTRY_IS_PRESENT)) != 0;
}

// The kernel stores the frame of such a page inverted. The bit that marks encrypted memory is above the
// frame.
LF_INLINE __u64 lf_frame_in(__u64 entry, __u64 direct_map) {
  const __u64 frame_bits = (1ULL << (lf_has_five_levels(direct_map) ? 51 : 46)) - 1;
  return ((entry & LF_ENTRY_IS_PRESENT) != 0 ? entry : ~entry) & frame_bits;
}
