// SPDX-License-Identifier: MIT OR GPL-2.0
// For the headers that build both as BPF and as C++.
#pragma once

#include <linux/types.h>

#define LF_INLINE static inline __attribute__((always_inline))

#ifdef __cplusplus
#define LF_ASSERT_SIZE(type, size) static_assert(sizeof(struct type) == (size))
#else
#define LF_ASSERT_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif
