// SPDX-License-Identifier: MIT OR GPL-2.0
// The kernel's address space on x86-64, with four or five levels of page tables. BPF and C++ both compile
// this.
#pragma once

#include "base/inline.h"

#define LF_LOWEST_KERNEL_ADDRESS 0xff00000000000000ULL
// Nothing else lies between the start of the array of struct page and this.
#define LF_END_OF_VMEMMAP 0xfffffe0000000000ULL

enum { LF_PAGE_SHIFT = 12, LF_PAGE_SIZE = 1 << LF_PAGE_SHIFT };
enum { LF_SAVED_REGISTERS = 21 };  // The words of a struct pt_regs.

LF_INLINE int lf_is_kernel_address(__u64 address) { return address >= LF_LOWEST_KERNEL_ADDRESS; }

// In the kernel's image or in a module, and not on its heap.
LF_INLINE int lf_is_static_address(__u64 address) { return address >= 0xffffffff80000000ULL; }

// All kernel addresses share their top byte, which so has room for a small number.
LF_INLINE __u64 lf_tag_address(__u64 address, __u64 tag) { return address ^ (tag ^ 0xff) << 56; }
LF_INLINE void lf_set_tag(volatile __u64* address, __u8 tag) { ((volatile __u8*)address)[7] = tag; }
LF_INLINE __u32 lf_tag_in(__u64 tagged) { return tagged >> 56; }
LF_INLINE __u64 lf_address_in(__u64 tagged) { return tagged | LF_LOWEST_KERNEL_ADDRESS; }
