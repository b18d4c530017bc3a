// SPDX-License-Identifier: MIT OR GPL-2.0
// How to read the table of holds.
#pragma once

#include "bpf/kernel/locks.h"
#include "bpf/track/state.h"

// The task whose locks are tested. An includer may name another, if that one is off the CPU.
#ifndef lf_subject
#define lf_subject() bpf_get_current_task()
#endif

LF_ARRAY(lf_rows, struct lf_row);

LF_INLINE struct lf_row* lf_row_at(__u32 index) { return bpf_map_lookup_elem(&lf_rows, &index); }

// In 32 bits, which takes fewer instructions.
LF_INLINE __u32 lf_first_row_of(__u64 task) { return (__u32)task * 0x9e3779b1U >> (32 - LF_ROW_BITS); }

enum { LF_HAS_NO_ROW = -1, LF_NO_ROOM_FOR_ROW = -2 };

// The index of a task's row, or one of those two.
__noinline int lf_find_row(__u64 task) {
  int absent = LF_NO_ROOM_FOR_ROW;
  for (__u32 probe = 0; probe < LF_ROW_PROBES; probe++) {
    const __u32 index = lf_first_row_of(task) ^ probe;
    const struct lf_row* row = lf_row_at(index);
    if (!row) return LF_HAS_NO_ROW;
    if (row->task == task) return index;
    if (row->task == 0) absent = LF_HAS_NO_ROW;
  }
  return absent;
}

LF_INLINE struct lf_non_owner_release* lf_non_owner_release_of(__u64 key) {
  return &lf_shared.non_owner_releases[lf_hash(key, LF_NON_OWNER_BITS)];
}

// Whether no other task has released a counted hold on its taker's behalf.
LF_INLINE __u32 lf_not_released_by_another(__u64 key, __u64 epoch) {
  const struct lf_non_owner_release* release = lf_non_owner_release_of(key);
  if (release->doubted <= epoch) return LF_TRUE;
  if (release->key != key) return LF_UNKNOWN;
  lf_order_loads();
  return release->voided > epoch ? LF_FALSE : LF_UNKNOWN;
}

// A recorded hold counts only while the lock's own words agree: a free lock ends a hold, but a busy one
// proves nothing.
LF_INLINE __u32 lf_still_held(__u64 key, __u64 epoch) {
  const __u32 lock_class = lf_key_class(key);
  if (LF_IS(lock_class, LF_OWNED_CLASSES)) {
    const __u64 owner = lf_owner(lock_class, lf_key_address(key));
    if (owner == LF_NO_ANSWER) return LF_UNKNOWN;
    return owner == lf_subject() ? LF_TRUE : LF_FALSE;
  }
  if (LF_IS(lock_class, LF_SELF_COUNTING_CLASSES)) {
    const __u32 busy = lf_any_bit(lf_holders(lock_class, lf_key_address(key)), ~0ULL);
    if (busy != LF_TRUE) return busy;
  }
  return LF_IS(lock_class, LF_COUNTED_CLASSES & ~LF_CPU_CLASSES) ? lf_not_released_by_another(key, epoch)
                                                                 : LF_TRUE;
}

enum { LF_NOT_WATCHED = LF_MAX_WATCHED };

// Which of the class's named locks this is.
LF_INLINE __u64 lf_watch_of(const int lock_class, __u64 lock) {
#pragma unroll
  for (__u64 i = 0; i < LF_MAX_WATCHED; i++) {
    if (lf_watches.of_class[lock_class].locks[i] == lock) return i;
    if (lf_watches.of_class[lock_class].count == i + 1) break;
  }
  return LF_NOT_WATCHED;
}

LF_INLINE int lf_watches_all(const int lock_class) { return lf_watches.of_class[lock_class].count == 0; }

LF_INLINE int lf_is_timed(const int lock_class) { return LF_IS(lock_class, lf_watches.timed); }

// Whether this CPU took a named spinlock last, and has not been seen to release it.
LF_INLINE int lf_is_spin_holder(__u32 watch) {
  return lf_shared.spin_holders[lf_within(watch, LF_MAX_WATCHED)].cpu == bpf_get_smp_processor_id() + 1;
}

__noinline int lf_may_still_hold(__u64 key, __u64 epoch) {
  return lf_watches.classes != 0 && lf_still_held(key, epoch) != LF_FALSE;
}

__noinline int lf_row_has_lock(struct lf_row* row, __u64 lock) {
  for (__u32 i = 0; lf_watches.classes != 0 && row && i < LF_SLOTS; i++) {
    const __u64 key = row->slots[i].key;
    if (key != 0 && lf_key_address(key) == lock && !LF_IS(lf_key_class(key), LF_OWNED_CLASSES) &&
        lf_may_still_hold(key, row->slots[i].epoch)) {
      return 1;
    }
  }
  return 0;
}

// Whether the hooks saw a task take a sleeping lock that records no owner, and it may still hold it.
LF_INLINE int lf_task_holds(__u64 task, __u64 lock) {
  const int found = lf_find_row(task);
  return found >= 0 && lf_row_has_lock(lf_row_at(found), lock);
}

// Whether this CPU has a recorded hold of a lock that spins.
LF_INLINE int lf_this_cpu_holds(__u64 lock) {
  const __u64 watch = lf_watches_all(LF_SPIN) ? LF_NOT_WATCHED : lf_watch_of(LF_SPIN, lock);
  if (watch != LF_NOT_WATCHED) return lf_is_spin_holder(watch);
  struct lf_cpu* cpu = lf_this_cpu();
  return cpu && lf_row_has_lock(&cpu->row, lock);
}
