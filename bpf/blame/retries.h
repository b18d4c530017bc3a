// SPDX-License-Identifier: MIT OR GPL-2.0
// A task that times out on a lock and soon asks again, while the lock keeps its owner, is still in one wait.
// Only the task's own context switches write its entry. Tasks that share one only have their waits split.
#pragma once

#include "bpf/blame/state.h"

struct lf_retries {
  __u32 tid, owner;
  __u64 address;
  __u64 began;      // The first try.
  __u64 timed_out;  // The latest. 0 if that ended in another way.
};

LF_INLINE struct lf_retries* lf_retries_of(__u32 tid) {
  enum { ENTRIES = 2048 };
  static struct lf_retries entries[ENTRIES];
  return &entries[lf_within(tid, ENTRIES)];
}

// Notes whether a new wait can time out, and whether it goes on from an earlier try.
LF_INLINE void lf_begin_try(struct lf_wait* wait, __u32 tid, __u32 owner, __u64 traits) {
  struct lf_retries* retries = lf_retries_of(tid);
  wait->can_time_out = wait->is_timed && (traits & LF_HAS_TIMEOUT);
  wait->is_retry = wait->is_timed && retries->tid == tid && retries->address == wait->lock.address &&
                   retries->owner == owner && wait->since - retries->timed_out <= LF_LONGEST_PAUSE_NS;
  if (wait->can_time_out && !wait->is_retry)
    *retries = (struct lf_retries){tid, owner, wait->lock.address, wait->since, 0};
}

LF_INLINE void lf_end_try(const struct lf_wait* wait, __u32 tid, __u64 now) {
  struct lf_retries* retries = lf_retries_of(tid);
  if (retries->tid == tid) retries->timed_out = wait->can_time_out ? now : 0;
}

// The tries before this wait. Null unless it is a retry.
LF_INLINE const struct lf_retries* lf_earlier_tries(const struct lf_wait* wait, __u32 tid) {
  const struct lf_retries* retries = lf_retries_of(tid);
  return wait->is_retry && retries->tid == tid && retries->timed_out ? retries : 0;
}

LF_INLINE __u64 lf_start_of_wait(const struct lf_wait* wait, __u32 tid) {
  const struct lf_retries* earlier = lf_earlier_tries(wait, tid);
  return earlier ? earlier->began : wait->since;
}
