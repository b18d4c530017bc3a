// SPDX-License-Identifier: MIT OR GPL-2.0
// Chooses the waits that count, and adds up their exact lengths.
#pragma once

#include "bpf/blame/state.h"
#include "bpf/track/wait_updates.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_wait_totals);
} lf_totals SEC(".maps");

__noinline int lf_is_selected(__u64 address, __u32 classes, __u64 waiter) {
  const __u32 places = lf_blame_settings.places;
  for (__u32 i = 0; i < LF_MAX_SELECTED && i < lf_blame_settings.selected_count; i++) {
    const volatile struct lf_location* where = &lf_blame_settings.selected[i].where;
    if (!(lf_blame_settings.selected[i].classes & classes)) continue;
    if (where->place == LF_AT_ADDRESS) {
      if (where->address == address) return 1;
    } else if ((places & LF_BIT(LF_ON_PATH)) && where->place == LF_ON_PATH) {
      if (lf_follow_path(where, waiter) == address) return 1;
    } else if (lf_is_in_place(where, places, address)) {
      return 1;
    }
  }
  return 0;
}

// Whether anything can name the holder of a lock that spins.
LF_INLINE int lf_can_name_spinning_holder(__u32 lock_class) {
  return LF_IS(lock_class % 32, lf_watches.classes) ||
         (lock_class == LF_SPIN && lf_blame_settings.has_contended_release);
}

// A spin may be only a part of another wait, or be for our own ring.
LF_INLINE int lf_is_wait_of_its_own(const struct lf_wait* wait, __u32 tid) {
  if (!(wait->classes & LF_CPU_CLASSES)) return 1;
  const struct lf_blame_cpu* cpu = lf_here();
  return wait->way == 0 && cpu && !cpu->is_reporting && !lf_sleeping_wait_of(tid);
}

// Completes a wait that has been opened. `since` is 0 for now.
__noinline int lf_start_timing(struct lf_wait* wait, __u64 task, __u32 tid, __u64 since) {
  if (!wait) return 0;
  if (wait->lock.lock_class == LF_RWSEM_WRITE) {
    const __u64 user = lf_task_with_mmap_lock(wait->lock.address, task);
    if (user) wait->lock.process = lf_user_pid(user);
  }
  if (!lf_is_target(task, tid) || !lf_is_wait_of_its_own(wait, tid)) return 0;
  if (lf_blame_settings.selected_count && !lf_is_selected(wait->lock.address, wait->classes, task)) return 0;
  wait->is_timed = 1;
  wait->since = since ? since : bpf_ktime_get_ns();
  if (!(wait->classes & LF_CPU_CLASSES) || lf_can_name_spinning_holder(wait->lock.lock_class))
    lf_join_contended(wait);
  return lf_note_waits();
}

// Sends a waiter's stack for each lock every two seconds or so, since by then it may be another lock.
LF_INLINE void lf_report_waiter_stack_if_due(void* context, const struct lf_wait* wait) {
  enum { BITS = 12 };
  static __u64 reported[1 << BITS];
  if (wait->lock.process || (!wait->is_timed && (wait->classes & LF_CPU_CLASSES))) return;
  const __u64 mark = wait->lock.address + ((wait->is_timed ? wait->since : bpf_ktime_get_ns()) >> 31);
  __u64* last = &reported[lf_hash(wait->lock.address, BITS)];
  if (*last == mark) return;
  *last = mark;
  struct lf_waiter_stack* report = lf_reserve(sizeof *report);
  if (!report) return;
  report->report = LF_WAITER_STACK;
  report->lock = wait->lock;
  lf_take_own_stack(context, &report->stack);
  lf_submit(report);
}

LF_INLINE void lf_start_total(struct lf_wait_total* total, const struct lf_wait* wait, __u64 task,
                              __u32 tid) {
  total->report = LF_WAIT_TOTAL;
  total->tid = tid;
  total->count = total->total = total->longest = total->unsampled = 0;
  total->lock = wait->lock;
  lf_identify(&total->waiter, task);
}

LF_INLINE void lf_add_to_total(struct lf_wait_total* total, const struct lf_wait* wait, __u64 end) {
  const __u64 length = end - wait->since;
  total->count++;
  total->total += length;
  if (wait->entry == 0 || wait->entry == LF_NO_ROOM_FOR_LOCK) total->unsampled += length;
  if (length > total->longest) total->longest = length;
  total->end = end;
}

LF_INLINE void lf_report_total(const struct lf_wait_total* total) {
  struct lf_wait_total* report = lf_try_reserve(sizeof *report);
  if (!report) {
    __sync_fetch_and_add(&lf_control.lost_wait_ns, total->total);
    return;
  }
  *report = *total;
  lf_submit(report);
}

// Only the program on contention_end writes a CPU's slots, and the kernel never runs that twice on one CPU. A
// reader copies a slot, and trusts the copy if the serial was even and has not changed.
__noinline int lf_count_wait(struct lf_wait* wait, __u32 tid, __u64 now) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct lf_wait_totals* totals = bpf_map_lookup_elem(&lf_totals, &cpu);
  if (!wait || !totals || now - wait->since < lf_blame_settings.over) return 0;
  const __u32 slot = lf_hash(wait->lock.address + tid, LF_TOTAL_BITS);
  struct lf_wait_total* total = &totals->slots[slot];
  if (lf_blame_settings.over || total->tid != tid || total->lock.address != wait->lock.address ||
      total->lock.lock_class != wait->lock.lock_class || total->lock.process != wait->lock.process) {
    if (total->count != 0 && !lf_blame_settings.over) lf_report_total(total);
    total->serial++;
    lf_order_stores();
    total->slot = cpu * LF_TOTALS + slot;
    lf_start_total(total, wait, bpf_get_current_task(), tid);
    lf_order_stores();
    total->serial++;
  }
  lf_add_to_total(total, wait, now);
  if (lf_blame_settings.over) lf_report_total(total);
  return 0;
}
