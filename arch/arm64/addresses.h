// SPDX-License-Identifier: MIT OR GPL-2.0
// The kernel's address space on arm64, with addresses of 39, 48 or 52 bits.
#pragma once

#include "base/inline.h"

// The image lies at a random place among the stacks and all else that vmalloc() gives out.
#define LF_LOWEST_STATIC_ADDRESS 0xffff800000000000ULL
#define LF_END_OF_VMEMMAP 0xffffffffc0000000ULL

enum { LF_SAVED_REGISTERS = 35 };  // The words of a struct pt_regs, up to orig_x0.

// Pointer authentication signs a return address in its top bits, all but the one that tells the kernel's
// half.
LF_INLINE __u64 lf_code_address(__u64 word) { return word >> 55 & 1 ? word | 0xffff000000000000ULL : word; }
