// SPDX-License-Identifier: MIT OR GPL-2.0
// How hooks write the hold table. It allocates nothing and takes no lock, so any hook may call it.
#pragma once

#include "bpf/track/holds.h"

// The index of the task's row, which it keeps until it is freed, or a negative number.
__noinline int lf_claim_row(__u64 task) {
  const int found = lf_find_row(task);
  if (found >= 0) return found;
  for (__u32 probe = 0; probe < LF_ROW_PROBES; probe++) {
    const __u32 index = lf_first_row_of(task) ^ probe;
    struct lf_row* row = lf_row_at(index);
    const __u64 before = row ? __sync_val_compare_and_swap(&row->task, 0, task) : 1;
    if (before == 0 || before == task) return index;
  }
  __sync_fetch_and_add(&lf_shared.overflows, 1);
  return LF_NO_ROOM_FOR_ROW;
}

LF_INLINE struct lf_row* lf_task_row(void) {
  const __u64 task = bpf_get_current_task();
  struct lf_row* row = lf_row_at(lf_first_row_of(task));
  if (__builtin_expect(row && row->task == task, 1)) return row;
  return lf_row_at(lf_claim_row(task));
}

LF_INLINE struct lf_row* lf_row_for(const int lock_class) {
  return LF_IS(lock_class, LF_CPU_CLASSES) ? lf_row_of(lf_this_cpu()) : lf_task_row();
}

// While a task is preempted inside a program, its CPU skips that program. So there each hook has two copies,
// and whichever runs first does the work. For classes that are not counted, twice does no harm.
LF_INLINE int lf_other_copy_did_it(struct lf_row* row, const int lock_class, const int taking,
                                   const int copy) {
  if (!LF_IS(lock_class, LF_COUNTED_CLASSES & ~LF_CPU_CLASSES) || !lf_watches.has_two_copies) return 0;
  const __u8 mark = 4 | taking << 1 | copy;
  const int did_it = row->copy_marks[lock_class] == (mark ^ 1);
  row->copy_marks[lock_class] = did_it ? 0 : mark;
  return did_it;
}

// An interrupt here gives back any slot that it takes, so plain stores are enough. Another CPU may see the
// key with an older epoch, which only makes it doubt a hold that has just begun. A slot is cleared before its
// lock is released, and the lock's own barrier shows that to the next holder.
LF_INLINE void lf_fill_slot(struct lf_slot* slot, __u64 key, __u64 epoch) {
  *(volatile __u64*)&slot->epoch = epoch;
  *(volatile __u64*)&slot->key = key;
}

__noinline int lf_is_stale(__u64 key, __u64 epoch) { return lf_still_held(key, epoch) == LF_FALSE; }

enum { LF_NO_SLOT = -1 };

// For a full row: takes over the slot of a hold that has ended without us seeing it, and returns its index.
__noinline int lf_squeeze_in(struct lf_row* row, __u64 key, __u64 epoch) {
  if (!row) return LF_NO_SLOT;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key != 0 && !lf_is_stale(row->slots[i].key, row->slots[i].epoch)) continue;
    lf_fill_slot(&row->slots[i], key, epoch);
    return i;
  }
  row->overflowed = 1;
  __sync_fetch_and_add(&lf_shared.overflows, 1);
  return LF_NO_SLOT;
}

// Locks are mostly released in reverse order, so those that did not fit are gone once the row is empty.
__noinline int lf_recover_if_empty(struct lf_row* row) {
  if (!row) return 0;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key != 0) return 0;
  }
  row->overflowed = 0;
  return 0;
}

#define LF_HAND_COUNTED_CLASSES (LF_COUNTED_CLASSES & ~LF_SELF_COUNTING_CLASSES)

LF_INLINE void lf_count_holder(__u32 lock_class, __u64 key, const int change) {
  if (LF_IS(lock_class, LF_HAND_COUNTED_CLASSES))
    __sync_fetch_and_add(&lf_non_owner_release_of(key)->holders, change);
}

LF_INLINE __u64 lf_begin_epoch(void) {
  if (!lf_watches.timed) return __sync_fetch_and_add(&lf_shared.epoch, 1) + 1;
  return lf_shared.epoch = bpf_ktime_get_ns();
}

// The releasing task had not taken the lock: another had, or it was taken before we attached.
__noinline int lf_note_non_owner_release(__u64 key) {
  for (__u32 i = 0; i < LF_MAX_EARLY; i++) {
    if (lf_shared.early[i].key != key || lf_shared.early[i].holders <= 0) continue;
    __sync_fetch_and_add(&lf_shared.early[i].holders, -1);
    return 0;
  }
  struct lf_non_owner_release* release = lf_non_owner_release_of(key);
  const int hand_counted = LF_IS(lf_key_class(key), LF_HAND_COUNTED_CLASSES);
  const __u64 holders =
      hand_counted ? (__u64)release->holders : lf_holders(lf_key_class(key), lf_key_address(key));
  if (hand_counted && holders == 0) return 0;
  if (hand_counted) __sync_fetch_and_add(&release->holders, -1);
  const __u64 now = lf_begin_epoch();
  if (release->key != key) release->voided = 0;
  lf_order_stores();  // Or another lock's voiding could seem to be this one's.
  release->key = key;
  release->doubted = now;
  if (holders <= 1) release->voided = now;
  return 0;
}

LF_INLINE int lf_take(const int lock_class, __u64 lock, const int copy) {
  struct lf_row* row = lf_row_for(lock_class);
  if (!row || lf_other_copy_did_it(row, lock_class, 1, copy)) return 0;
  const __u64 key = lf_key(lock_class, lock);
  const int counted = LF_IS(lock_class, LF_COUNTED_CLASSES);
  const __u64 epoch = counted ? lf_shared.epoch : 0;
  lf_count_holder(lock_class, key, 1);
#pragma unroll
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    const __u64 present = row->slots[i].key;
    if (present == 0) {
      lf_fill_slot(&row->slots[i], key, epoch);
      return 0;
    }
    if (!counted && present == key) return 0;
  }
  lf_squeeze_in(row, key, epoch);
  return 0;
}

// Releases one counted hold where non-owners have released some, or where the task has none.
__noinline int lf_drop_carefully(struct lf_row* row, __u64 key) {
  if (!row) return 0;
  const __u32 lock_class = lf_key_class(key);
  int was_voided = 0;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key != key) continue;
    row->slots[i].key = 0;
    if (lf_not_released_by_another(key, row->slots[i].epoch) == LF_FALSE) {
      was_voided = 1;
      continue;
    }
    lf_count_holder(lock_class, key, -1);
    return 0;
  }
  // An srcu reader from before we attached looks like a non-owner's release. Its victims must not pass that
  // on.
  if (!row->overflowed && !(was_voided && lock_class == LF_SRCU_READ)) lf_note_non_owner_release(key);
  return 0;
}

LF_INLINE void lf_clear_slot(struct lf_row* row, const int lock_class, __u64 key) {
  const int another_can_release = LF_IS(lock_class, LF_COUNTED_CLASSES & ~LF_CPU_CLASSES);
#pragma unroll
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    if (row->slots[i].key != key) continue;
    if (another_can_release &&
        (LF_IS(lock_class, LF_HAND_COUNTED_CLASSES) || row->slots[i].epoch != lf_shared.epoch)) {
      break;
    }
    row->slots[i].key = 0;
    // Nothing would disprove a second entry of a call, such as a skipped exit hook leaves.
    if (!LF_IS(lock_class, LF_CALL_CLASSES)) return;
  }
  if (another_can_release) lf_drop_carefully(row, key);
}

LF_INLINE int lf_drop(const int lock_class, __u64 lock, const int copy) {
  struct lf_row* row = lf_row_for(lock_class);
  if (!row || lf_other_copy_did_it(row, lock_class, 0, copy)) return 0;
  lf_clear_slot(row, lock_class, lf_key(lock_class, lock));
  if (__builtin_expect(row->overflowed, 0)) lf_recover_if_empty(row);
  return 0;
}
