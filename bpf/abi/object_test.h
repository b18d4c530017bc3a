// SPDX-License-Identifier: MIT OR GPL-2.0
// Tells whether memory holds a struct of some type, by pointers that lead back to it. A filter does that in
// BPF, and blame in user space.
#pragma once

#include "arch/addresses.h"

enum { LF_VALUE_HOPS = 4, LF_CHECKS = 3, LF_MAX_OBJECT_TESTS = 16 };

// A number that is reached from an object: for each hop, add it and read the word there; then mask the
// result, and add `offset`. With no hops that is the address of a member, and with no mask either a constant.
struct lf_value {
  __u16 hops[LF_VALUE_HOPS];
  __u32 hop_count;
  __u32 offset;
  __u64 mask;
};

enum lf_array { LF_IN_ANY_MEMORY, LF_IN_SLAB_CACHE, LF_IN_VMEMMAP };

// For example, an inode is the host of its own mapping: its one check has `i_data.host` and the inode itself.
struct lf_object_test {
  struct lf_value checks[LF_CHECKS][2];  // The two of each must be equal.
  __u32 check_count;
  __s32 member;  // How far the lock is from the object.
  // Unless `stride` is 0, the object starts `first` bytes and some strides into that array.
  __u32 array;
  __u32 first, stride;
  __u32 padding;
  __u64 cache;
};

// Gives 0 for a word that cannot be read.
typedef __u64 lf_word_reader(const void* memory, __u64 address);

// 0 if the way there is broken.
LF_INLINE __u64 lf_value_from(const volatile struct lf_value* value, __u64 object, lf_word_reader* read,
                              const void* memory) {
  for (__u32 hop = 0; hop < LF_VALUE_HOPS && hop < value->hop_count; hop++) {
    if (!lf_is_kernel_address(object)) return 0;
    object = read(memory, object + value->hops[hop]);
  }
  return object == 0 ? 0 : (object & value->mask) + value->offset;
}

// `start` is that of the array.
LF_INLINE int lf_is_element(const volatile struct lf_object_test* test, __u64 object, __u64 start) {
  if (test->array == LF_IN_VMEMMAP && object >= LF_END_OF_VMEMMAP) return 0;
  return test->stride == 0 ||
         (object >= start + test->first && (object - start - test->first) % test->stride == 0);
}
