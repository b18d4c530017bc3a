// SPDX-License-Identifier: MIT OR GPL-2.0
// The kernel's address space on x86-64, with four or five levels of page tables.
#pragma once

#include "base/inline.h"

#define LF_LOWEST_STATIC_ADDRESS 0xffffffff80000000ULL
// Nothing else lies between the start of the array of struct page and this.
#define LF_END_OF_VMEMMAP 0xfffffe0000000000ULL

LF_INLINE struct lf_address_space lf_kernels_address_space(void) {
  const struct lf_address_space fixed = {12, 47};
  return fixed;
}

enum { LF_SAVED_REGISTERS = 21 };  // The words of a struct pt_regs.

// A word from a kernel stack, as the address of the code that it returns to.
LF_INLINE __u64 lf_code_address(__u64 word) { return word; }
