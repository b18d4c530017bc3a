// SPDX-License-Identifier: MIT OR GPL-2.0
// How hooks write the holds of a timed class. The clock is read last as a hold begins, and early as it ends.
#pragma once

#include "bpf/track/hold_updates.h"

// An includer that records holds defines these four. `site` is its own note of where a lock was taken.
#ifdef LF_RECORDS_HOLDS
LF_INLINE __u64 lf_site_of_hold(void* context, __u64 key);
LF_INLINE void lf_on_hold_begin(__u64 key, int slot, __u64 site);
LF_INLINE int lf_on_hold_end(void* context, struct lf_row* row, __u64 key, int slot);
LF_INLINE void lf_on_unmatched_end(struct lf_row* row, __u64 key);
#else
#define lf_site_of_hold(context, key) 0
#define lf_on_hold_begin(key, slot, site) ((void)(slot), (void)(site))
#define lf_on_hold_end(context, row, key, slot) ((void)(context), 1)
#define lf_on_unmatched_end(row, key) ((void)0)
#endif

LF_INLINE struct lf_slot* lf_slot_at(struct lf_row* row, __u64 index) {
  if (!row || index >= LF_SLOTS) return 0;
  barrier_var(index);  // Or the compiler adds it before it is checked.
  return &row->slots[index];
}

// Holds of one lock nest, so a release ends the latest.
__noinline int lf_latest_slot(struct lf_row* row, __u64 key) {
  int latest = LF_NO_SLOT;
  __u64 since = 0;
  for (__u32 i = 0; lf_watches.timed && row && i < LF_SLOTS; i++) {
    if (row->slots[i].key != key || row->slots[i].epoch < since) continue;
    latest = i;
    since = row->slots[i].epoch;
  }
  return latest;
}

__noinline int lf_free_slot(struct lf_row* row) {
  for (__u32 i = 0; lf_watches.timed && row && i < LF_SLOTS; i++) {
    if (row->slots[i].key == 0) return i;
  }
  return LF_NO_SLOT;
}

// Returns the hold's slot. One that cannot be held twice takes the place of an earlier one whose end went
// unseen.
__noinline int lf_begin_hold(struct lf_row* row, __u64 key) {
  if (!lf_watches.timed) return LF_NO_SLOT;
  lf_count_holder(lf_key_class(key), key, 1);
  int index = LF_IS(lf_key_class(key), LF_COUNTED_CLASSES) ? LF_NO_SLOT : lf_latest_slot(row, key);
  if (index < 0) index = lf_free_slot(row);
  struct lf_slot* slot = lf_slot_at(row, index);
  const __u64 now = bpf_ktime_get_ns();
  if (!slot) return lf_squeeze_in(row, key, now);
  lf_fill_slot(slot, key, now);
  *(volatile __u64*)&slot->epoch = now;  // Again, since an interrupt may have used the slot in between.
  return index;
}

__noinline int lf_end_hold(struct lf_row* row, __u64 key, int index) {
  if (!lf_watches.timed || !row) return 0;
  const __u32 lock_class = lf_key_class(key);
  struct lf_slot* slot = lf_slot_at(row, index);
  if (LF_IS(lock_class, LF_COUNTED_CLASSES & ~LF_CPU_CLASSES) &&
      (!slot || lf_not_released_by_another(key, slot->epoch) != LF_TRUE)) {
    lf_drop_carefully(row, key);
  } else if (slot) {
    *(volatile __u64*)&slot->key = 0;
    if (!LF_IS(lock_class, LF_COUNTED_CLASSES)) *(volatile __u64*)&slot->epoch = key;
    lf_count_holder(lock_class, key, -1);
  }
  return row->overflowed ? lf_recover_if_empty(row) : 0;
}

// A wrapper and a second copy each end a hold again, while the lock is still held.
__noinline int lf_has_just_ended(struct lf_row* row, __u64 key) {
  for (__u32 i = 0; lf_watches.timed && row && i < LF_SLOTS; i++) {
    if (row->slots[i].key == 0 && row->slots[i].epoch == key) return lf_may_still_hold(key, 0);
  }
  return 0;
}

// Static, since before 6.8 a global function cannot take this context.
static __noinline int lf_update_timed(void* context, int lock_class, __u64 lock, int taking, int copy) {
  struct lf_row* row = lock_class >= 0 && lock_class < LF_CLASSES ? lf_row_for(lock_class) : 0;
  if (!row || lf_other_copy_did_it(row, lock_class, taking, copy)) return 0;
  const __u64 key = lf_key(lock_class, lock);
  if (taking) {
    const __u64 site = lf_site_of_hold(context, key);
    const int slot = lf_begin_hold(row, key);
    lf_on_hold_begin(key, slot, site);
    return 0;
  }
  const int slot = lf_latest_slot(row, key);
  const int is_matched = slot >= 0 && lf_on_hold_end(context, row, key, slot);
  // Unless the class is counted, both copies come here.
  if (!is_matched && (copy == 0 || LF_IS(lock_class, LF_COUNTED_CLASSES))) lf_on_unmatched_end(row, key);
  return lf_end_hold(row, key, slot);
}
