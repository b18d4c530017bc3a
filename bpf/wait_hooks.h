// SPDX-License-Identifier: MIT OR GPL-2.0
// Records who waits for which lock. The tracepoints are on slow paths, so free locks pay nothing.
#pragma once

#include "bpf/contention.h"
#include "bpf/hold_updates.h"

enum { LF_NOT_CONTENDED = 0, LF_UNCOUNTED = LF_MAX_CONTENDED + 1 };

// Adds one waiter to entry `index` if that is this lock's and has room, or is free.
__noinline int lf_try_to_join(__u32 index, __u64 entry) {
  __u64* slot = &lf_shared.contended[index % LF_MAX_CONTENDED];
  const __u64 before = *(volatile __u64*)slot;
  const __u64 waiters = before & LF_MOST_WAITERS;
  if (waiters != 0 && (before - waiters != entry || waiters == LF_MOST_WAITERS)) return 0;
  return __sync_val_compare_and_swap(slot, before, entry + waiters + 1) == before;
}

// Returns 1 + the entry that now counts this waiter, or LF_UNCOUNTED.
__noinline int lf_join_contended(__u64 entry) {
  for (__u32 i = 0; i < LF_MAX_CONTENDED; i++) {
    if (!lf_try_to_join(i, entry)) continue;
    // Each loser of this race has seen the end move on, by a step or more.
    for (__u32 tries = 0; tries < 4; tries++) {
      const __u64 end = *(volatile __u64*)&lf_shared.contended_end;
      if (end <= i) __sync_val_compare_and_swap(&lf_shared.contended_end, end, i + 1);
    }
    return i + 1;
  }
  __sync_fetch_and_add(&lf_shared.uncounted_waiters, 1);
  __sync_fetch_and_add(&lf_shared.overflows, 1);
  return LF_UNCOUNTED;
}

LF_INLINE void lf_leave_contended(__u32 ticket) {
  if (ticket == LF_UNCOUNTED) {
    __sync_fetch_and_add(&lf_shared.uncounted_waiters, -1);
  } else if (ticket != LF_NOT_CONTENDED) {
    __sync_fetch_and_add(&lf_shared.contended[(ticket - 1) % LF_MAX_CONTENDED], -1);
  }
}

// Ends the wait with this key, if the row has one.
__noinline int lf_end_wait(struct lf_row* row, __u64 key) {
  if (!row) return 0;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key != key) continue;
    const __u32 ticket = row->slots[i].since >> 32;
    row->slots[i].key = 0;
    lf_leave_contended(ticket);
    return 1;
  }
  return 0;
}

SEC("?raw_tp/contention_begin")
int lf_wait_begins(const __u64* arguments) {
  const __u64 lock = arguments[0];
  const __u32 classes = lf_classes_waited_for(arguments[1]);
  const __u32 owner_class = lf_watches.contended ? lf_owner_class(classes) : LF_NO_CLASS;
  struct lf_row* row = lf_watches.waits || owner_class != LF_NO_CLASS ? lf_task_row() : 0;
  if (!row) return 0;
  const __u64 key = lf_key(classes & LF_CPU_CLASSES ? LF_SPINNING_WAIT : LF_SLEEPING_WAIT, lock);
  // A mutex's waiter begins again each time that it turns from spinning to sleeping. On PREEMPT_RT, a
  // reader begins again on the rt-mutex inside its lock.
  const __u64 outer_key = LF_IS_REALTIME ? key - LF_OFFSET(rwbase_rt, rtmutex) : key;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key == key || row->slots[i].key == outer_key) return 0;
  }
  const __u32 ticket =
      owner_class != LF_NO_CLASS ? lf_join_contended(lf_contended_entry(owner_class, lock)) : 0;
  if (!lf_squeeze_in(row, key, (__u64)ticket << 32 | classes)) lf_leave_contended(ticket);
  return 0;
}

SEC("?raw_tp/contention_end")
int lf_wait_ends(const __u64* arguments) {
  const int found = lf_find_row(bpf_get_current_task());
  struct lf_row* row = found >= 0 ? lf_row_at(found) : 0;
  if (!row) return 0;
  // A semaphore and an rt-mutex share their address with the spinlock inside them.
  if (!lf_end_wait(row, lf_key(LF_SPINNING_WAIT, arguments[0])))
    lf_end_wait(row, lf_key(LF_SLEEPING_WAIT, arguments[0]));
  if (row->overflowed) lf_recover_if_empty(row);
  return 0;
}
