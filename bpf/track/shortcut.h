// SPDX-License-Identifier: MIT OR GPL-2.0
// The usual case of a hook, in as few instructions as can be: the task has its row at the first place, and
// holds little else. All else is left to hold_updates.h.
//
// A lock is given either by its key, or by the hook's arguments. There it is a typed pointer, which may be
// compared and stored but takes no arithmetic. So its tag is put on in the slot, and taken off to compare.
#pragma once

#include "bpf/track/hold_updates.h"

LF_INLINE int lf_slot_has(const struct lf_slot* slot, const int lock_class, const __u64* arguments,
                          __u64 key) {
  if (!arguments) return slot->key == key;
  __u64 address = lf_key(lock_class, slot->key);
  barrier_var(address);
  return address == arguments[0];
}

// Returns whether that is all.
LF_INLINE int lf_update_slot(struct lf_slot* slot, const int lock_class, const __u64* arguments, __u64 key,
                             const int taking) {
  const int counted = LF_IS(lock_class, LF_COUNTED_CLASSES);
  if (!taking) {
    if (!lf_slot_has(slot, lock_class, arguments, key) || (counted && slot->epoch != lf_shared.epoch))
      return 0;
    slot->key = 0;
    return 1;
  }
  if (slot->key != 0) return !counted && lf_slot_has(slot, lock_class, arguments, key);
  if (counted) *(volatile __u64*)&slot->epoch = lf_shared.epoch;
  *(volatile __u64*)&slot->key = arguments ? arguments[0] : key;
  if (arguments) lf_set_tag(&slot->key, lock_class);
  return 1;
}

// Returns whether it could. With no `arguments`, the lock is the one that its class names.
LF_INLINE int lf_update_by_shortcut(const int lock_class, const __u64* arguments, const int taking) {
  const __u64 task = bpf_get_current_task();
  struct lf_row* row = lf_row_at(lf_first_row_of(task));
  if (__builtin_expect(!row || row->task != task || (!taking && row->overflowed), 0)) return 0;
  const __u64 key = arguments ? 0 : lf_watches.of_class[lock_class].shortcut_key;
  if (__builtin_expect(lf_update_slot(&row->slots[0], lock_class, arguments, key, taking), 1)) return 1;
  barrier_var(row);  // Or the compiler shares the stores of all slots, which costs the first.
  return lf_update_slot(&row->slots[1], lock_class, arguments, key, taking) ||
         lf_update_slot(&row->slots[2], lock_class, arguments, key, taking);
}

// Apart, so that the shortcut need not save the registers that this uses.
__noinline int lf_update_after_shortcut(__u64 key, int taking) {
  const __u32 lock_class = lf_key_class(key);
  if (lock_class >= LF_CLASSES || !LF_IS(lock_class, LF_SHORTCUT_CLASSES & lf_watches.classes)) return 0;
  return taking ? lf_take(lock_class, lf_key_address(key), 0) : lf_drop(lock_class, lf_key_address(key), 0);
}
