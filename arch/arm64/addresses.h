// SPDX-License-Identifier: MIT OR GPL-2.0
// The kernel's address space on arm64. Its pages have 4, 16 or 64 KiB, and its addresses 39 to 52 bits.
#pragma once

#include "base/inline.h"

#ifdef __bpf__
// open_object() fills it in.
const volatile struct lf_address_space lf_given_space __attribute__((section(LF_ADDRESS_SPACE_SECTION))) = {};

LF_INLINE struct lf_address_space lf_kernels_address_space(void) {
  return (struct lf_address_space){lf_given_space.page_shift, lf_given_space.address_bits};
}
#else
#include <sys/auxv.h>

#include <bit>

// The kernel puts the program's name at the top of its first stack, which is near the highest address.
inline lf_address_space lf_kernels_address_space() {
  static const lf_address_space space{static_cast<__u32>(std::countr_zero(::getauxval(AT_PAGESZ))),
                                      static_cast<__u32>(std::bit_width(::getauxval(AT_EXECFN)))};
  return space;
}
#endif

// The upper half of the kernel's addresses has all that vmalloc() gives out, and at a random place the image.
#define LF_LOWEST_STATIC_ADDRESS (~0ULL << (lf_kernels_address_space().address_bits - 1))
#define LF_END_OF_VMEMMAP 0xffffffffc0000000ULL

enum { LF_SAVED_REGISTERS = 35 };  // The words of a struct pt_regs, up to orig_x0.

// Pointer authentication signs a return address in its top bits, all but the one that tells the kernel's
// half.
LF_INLINE __u64 lf_code_address(__u64 word) {
  return word >> 55 & 1 ? word | LF_LOWEST_STATIC_ADDRESS << 1 : word;
}
