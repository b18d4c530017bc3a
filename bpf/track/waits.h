// SPDX-License-Identifier: MIT OR GPL-2.0
// How to read the table of waits, and that of contended locks.
#pragma once

#include "bpf/track/state.h"

LF_ARRAY(lf_waits, struct lf_wait_set);
LF_ARRAY(lf_contended, struct lf_contended_set);

// Thread IDs are handed out in order, so they need no hash.
LF_INLINE struct lf_wait_set* lf_wait_set_of(__u32 tid) {
  const __u32 index = tid % LF_WAIT_SETS;
  return bpf_map_lookup_elem(&lf_waits, &index);
}

// The way that a task has in its set, or -1. With a `tid` of 0, a free way.
__noinline int lf_way_of(struct lf_wait_set* set, __u32 tid) {
  if (!set) return -1;
#pragma unroll
  for (int way = 0; way < LF_WAYS; way++) {
    if (set->tids[way] == tid) return way;
  }
  return -1;
}

// The task's wait for a lock that can sleep, if it has one.
LF_INLINE struct lf_wait* lf_sleeping_wait_of(__u32 tid) {
  struct lf_wait_set* set = lf_wait_set_of(tid);
  const int way = lf_way_of(set, tid);
  if (!set || way < 0) return 0;
  struct lf_wait* wait = &set->waits[lf_within(way, LF_WAYS)];
  if (!wait->address) return 0;
  lf_order_loads();  // The address publishes the rest.
  return wait;
}

// The same for the paths of every switch, where the set is nearly always empty and a call costs more.
LF_INLINE struct lf_wait* lf_unlikely_wait_of(__u32 tid) {
  const struct lf_wait_set* set = lf_wait_set_of(tid);
  const __u64* tids = set ? (const __u64*)set->tids : 0;
  return tids && (tids[0] | tids[1] | tids[2] | tids[3]) ? lf_sleeping_wait_of(tid) : 0;
}

LF_INLINE struct lf_contended_set* lf_contended_set_at(__u32 index) {
  return bpf_map_lookup_elem(&lf_contended, &index);
}

LF_INLINE struct lf_contended_set* lf_contended_set_of(__u64 address) {
  return lf_contended_set_at(lf_hash(address, LF_CONTENDED_BITS));
}

// The lock in a way, if it has waiters. For a moment after the first has come, the entry is still another
// lock's.
LF_INLINE struct lf_contended* lf_contended_in(struct lf_contended_set* set, __u32 way, __u64* waiters) {
  const __u64 within = lf_within(way, LF_WAYS);
  const __u64 word = *(volatile __u64*)&set->words[within];
  *waiters = word & LF_MAX_WAITERS;
  struct lf_contended* entry = &set->locks[within];
  return *waiters != 0 && word - *waiters == lf_contended_word(entry->lock.address) ? entry : 0;
}

// The number of the entry that counts the waiters of the lock at `address`, or -1.
__noinline int lf_find_contended(__u64 address) {
  const struct lf_contended_set* set = lf_contended_set_of(address);
  if (!set) return -1;
#pragma unroll
  for (int way = 0; way < LF_WAYS; way++) {
    if (set->words[way] - lf_contended_word(address) - 1 < LF_MAX_WAITERS)
      return lf_hash(address, LF_CONTENDED_BITS) * LF_WAYS + way;
  }
  return -1;
}

LF_INLINE __u64 lf_any_waiters_in(const volatile struct lf_contended_set* set) {
  __u64 all = 0;
#pragma unroll
  for (int way = 0; way < LF_WAYS; way++) all |= set->words[way];
  return all & LF_MAX_WAITERS;
}

// For lf_shared.busy_sets and recent_sets. A bit that is already set is only read.
LF_INLINE void lf_mark_set(__u64* bits, __u32 index) {
  __u64* word = &bits[lf_within(index / 64, LF_CONTENDED_SETS / 64)];
  if (!(*(volatile __u64*)word >> index % 64 & 1)) __sync_fetch_and_or(word, 1ULL << index % 64);
}

// Returns whether it was set. That the result is used makes this a full barrier.
LF_INLINE int lf_unmark_set(__u64* bits, __u32 index) {
  return __sync_fetch_and_and(&bits[lf_within(index / 64, LF_CONTENDED_SETS / 64)], ~(1ULL << index % 64)) >>
             index % 64 &
         1;
}

// For those who walk lf_shared.busy_sets. Waiters only ever set a bit, so that a lock that is fought over
// does not write to it again and again; the walkers clear it. A waiter changes its word and then reads the
// bit, and a walker changes the bit and then reads the words, each with a full barrier between, so one sees
// the other.
__noinline int lf_is_still_busy(__u32 index) {
  const struct lf_contended_set* set = lf_contended_set_at(index);
  if (!set) return 0;
  if (lf_any_waiters_in(set)) return 1;
  if (!lf_unmark_set(lf_shared.busy_sets, index) || !lf_any_waiters_in(set)) return 0;
  lf_mark_set(lf_shared.busy_sets, index);
  return 1;
}
