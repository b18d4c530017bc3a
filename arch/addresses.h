// SPDX-License-Identifier: MIT OR GPL-2.0
// The kernel's address space on the processor that this is built for. BPF and C++ both compile this.
#pragma once

#include "base/inline.h"

struct lf_address_space {
  __u32 page_shift;
  __u32 address_bits;  // Of a process that has not asked for more.
};
#define LF_ADDRESS_SPACE_SECTION ".rodata.addresses"

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define LF_ON_ARM64
#include "arch/arm64/addresses.h"
#elif defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "arch/x86/addresses.h"
#else
#error "lockfilter runs on x86-64 and arm64"
#endif

#define LF_LOWEST_KERNEL_ADDRESS 0xff00000000000000ULL

#define LF_PAGE_SHIFT (lf_kernels_address_space().page_shift)
#define LF_PAGE_SIZE (1ULL << LF_PAGE_SHIFT)
enum { LF_SMALLEST_PAGE_SIZE = 4096 };

LF_INLINE int lf_is_kernel_address(__u64 address) { return address >= LF_LOWEST_KERNEL_ADDRESS; }

// Whether it may be in the kernel's image or in a module. That takes no symbols, and is exact on x86-64.
LF_INLINE int lf_may_be_static_address(__u64 address) { return address >= LF_LOWEST_STATIC_ADDRESS; }

// Either processor keeps the modules within 2 GiB of the image, and `in_image` is any address in that.
LF_INLINE int lf_is_near_image(__u64 address, __u64 in_image) {
  return lf_is_kernel_address(address) && address - in_image + (1ULL << 31) < 1ULL << 32;
}

// All kernel addresses share their top byte, which so has room for a small number.
LF_INLINE __u64 lf_tag_address(__u64 address, __u64 tag) { return address ^ (tag ^ 0xff) << 56; }
LF_INLINE void lf_set_tag(volatile __u64* address, __u8 tag) { ((volatile __u8*)address)[7] = tag; }
LF_INLINE __u32 lf_tag_in(__u64 tagged) { return tagged >> 56; }
LF_INLINE __u64 lf_address_in(__u64 tagged) { return tagged | LF_LOWEST_KERNEL_ADDRESS; }
