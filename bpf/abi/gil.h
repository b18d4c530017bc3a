// SPDX-License-Identifier: MIT OR GPL-2.0
// CPython's GIL, as it has been since 3.7. Its waiters sleep on a condition variable that follows these
// words.
#pragma once

#include "base/inline.h"

struct lf_gil {
  __u64 interval_us;
  __u64 holder;  // Its PyThreadState.
  __u32 is_locked, padding;
  __u64 switches;  // From one thread to another.
};

// A thread's state has its pthread_t within so many words, and since 3.11 its thread ID in the next.
enum { LF_GIL_PLACES = 2, LF_THREAD_STATE_WORDS = 32 };

// glibc 2.41 has moved the futex within a condition variable, so there are two places to try.
LF_INLINE __u64 lf_place_of_gil(__u64 futex, __u32 which) {
  return futex / sizeof(__u64) * sizeof(__u64) - (which == 0 ? 40 : 32) - sizeof(struct lf_gil);
}

LF_INLINE int lf_is_held_gil(const struct lf_gil* gil) {
  enum { LONGEST_INTERVAL_US = 1000 * 1000 * 1000, LOWEST_ADDRESS = 1 << 16 };
  return gil->interval_us - 1 < LONGEST_INTERVAL_US && gil->holder >= LOWEST_ADDRESS && gil->is_locked == 1;
}

// glibc has the kernel clear a word in each thread's own struct, whose address is the thread's pthread_t.
LF_INLINE int lf_is_pthread_of(__u64 pthread, __u64 clear_child_tid) {
  return pthread != 0 && clear_child_tid - pthread < 1024;
}
