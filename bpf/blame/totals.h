// SPDX-License-Identifier: MIT OR GPL-2.0
// Chooses the waits that count, and adds up their exact lengths.
#pragma once

#include "bpf/blame/followers.h"
#include "bpf/blame/retries.h"
#include "bpf/blame/waiter_samples.h"

__noinline int lf_is_selected(__u64 address, __u32 classes, __u64 waiter) {
  const __u32 places = lf_blame_settings.places;
  for (__u32 i = 0; i < LF_MAX_SELECTED && i < lf_blame_settings.selected_count; i++) {
    const volatile struct lf_location* where = &lf_blame_settings.selected[i].where;
    if (!(lf_blame_settings.selected[i].classes & classes)) continue;
    if (where->place == LF_AT_ADDRESS) {
      if (where->address == address) return 1;
    } else if ((places & LF_BIT(LF_ON_PATH)) && where->place == LF_ON_PATH) {
      if (lf_follow_path(where, waiter) == address) return 1;
    } else if ((places & LF_BIT(LF_IN_PROCESS)) && where->place == LF_IN_PROCESS) {
      if (lf_is_futex_in(where, address, waiter)) return 1;
    } else if (lf_is_in_place(where, places, address)) {
      return 1;
    }
  }
  return 0;
}

// A spin may be only a part of another wait, or be for our own ring.
LF_INLINE int lf_is_wait_of_its_own(const struct lf_wait* wait, __u32 tid) {
  if (!(wait->classes & LF_CPU_CLASSES)) return 1;
  const struct lf_blame_cpu* cpu = lf_here();
  return wait->way == 0 && cpu && !cpu->is_reporting && !lf_sleeping_wait_of(tid);
}

// Completes a wait that has been opened. `since` is 0 for now.
__noinline int lf_start_timing(struct lf_wait* wait, __u64 task, __u32 tid, __u64 since, __u64 range_key) {
  if (!wait) return 0;
  const __u64 address = wait->lock.address;
  if (range_key) wait->lock.address = range_key;
  if (wait->lock.lock_class == LF_RWSEM_WRITE) {
    const __u64 user = lf_task_with_mmap_lock(wait->lock.address, task);
    if (user) wait->lock.process = lf_user_pid(user);
  }
  if (!lf_is_target(task, tid) || !lf_is_wait_of_its_own(wait, tid)) return lf_follow_wait(wait);
  wait->since = since ? since : bpf_ktime_get_ns();
  if (lf_blame_settings.selected_count && !lf_is_selected(address, wait->classes, task))
    return lf_follow_wait(wait);

  wait->is_timed = 1;
  lf_join_contended(wait);
  return lf_note_waits();
}

LF_INLINE int lf_waits_to_read(const struct lf_wait* wait) {
  return (wait->classes & (LF_BIT(LF_RWSEM_READ) | LF_BIT(LF_PERCPU_READ) | LF_BIT(LF_RWLOCK_READ) |
                           LF_BIT(LF_FLOCK_READ) | LF_BIT(LF_FUTEX_READ))) != 0;
}

LF_INLINE void lf_start_total(struct lf_wait_total* total, const struct lf_wait* wait, __u64 task,
                              __u32 tid) {
  total->report = LF_WAIT_TOTAL;
  total->tid = tid;
  total->count = total->total = total->longest = total->unsampled = 0;
  total->lock = wait->lock;
  total->operation = wait->has_ended_unseen ? (struct lf_activity){} : lf_operation_of(task);
  total->reads = lf_waits_to_read(wait);
  lf_identify(&total->waiter, task);
}

// Whether a wait of that task belongs in it. After a new sample of a waiter the lock may be another.
LF_INLINE int lf_continues(const struct lf_wait_total* total, const struct lf_wait* wait, __u64 task,
                           __u32 tid) {
  if (total->tid != tid || total->lock.address != wait->lock.address ||
      total->lock.lock_class != wait->lock.lock_class || total->lock.process != wait->lock.process ||
      total->reads != (__u32)lf_waits_to_read(wait) ||
      total->end < lf_latest_waiter_of(wait->lock.address)->reported)
    return 0;
  if ((wait->classes & LF_FUTEX_CLASSES) && !wait->has_ended_unseen)
    return total->operation.syscall == LF_SYS_FUTEX;
  return (total->operation.flags & LF_IN_KERNEL_THREAD) ||
         lf_syscall_of(task) ==
             (total->operation.flags & LF_IN_SYSCALL ? total->operation.syscall : LF_NO_SYSCALL);
}

LF_INLINE int lf_is_wanted(__u64 length) {
  return length >= lf_blame_settings.over || lf_blame_settings.sums_short_waits;
}

// A retry adds to the wait that its earlier tries began. A total that `is_one_wait` has all of that.
LF_INLINE void lf_add_to_total(struct lf_wait_total* total, const struct lf_wait* wait, __u64 end,
                               int is_one_wait) {
  const struct lf_retries* earlier = is_one_wait ? 0 : lf_earlier_tries(wait, total->tid);
  const __u64 whole = end - lf_start_of_wait(wait, total->tid),
              length = earlier ? end - earlier->timed_out : whole;
  if (!earlier) total->count++;
  total->total += length;
  total->timed_out = wait->can_time_out;
  if (wait->entry == 0 || wait->entry == LF_NO_ROOM_FOR_LOCK) total->unsampled += length;
  if (whole > total->longest) total->longest = whole;
  total->end = end;
}

// A task whose wait ends after the stop goes on to other system calls before that wait is listed. The
// `tid` publishes the operation.
struct lf_late_end {
  __u64 tid;
  struct lf_activity operation;
};

LF_INLINE struct lf_late_end* lf_late_end_of(__u32 tid) {
  static struct lf_late_end ends[LF_WAIT_SETS];
  return &ends[lf_within(tid, LF_WAIT_SETS)];
}

LF_INLINE void lf_note_late_end(__u64 task, __u32 tid) {
  struct lf_late_end* end = lf_late_end_of(tid);
  if (end->tid == tid || !lf_sleeping_wait_of(tid)) return;
  end->operation = lf_operation_of(task);
  lf_order_stores();
  end->tid = tid;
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

__noinline int lf_report_long_wait(struct lf_wait* wait, __u64 task, __u32 tid, __u64 now) {
  if (!wait) return 0;
  struct lf_wait_total* report = lf_try_reserve(sizeof *report);
  if (!report) {
    __sync_fetch_and_add(&lf_control.lost_wait_ns, now - lf_start_of_wait(wait, tid));
    return 0;
  }
  lf_start_total(report, wait, task, tid);
  report->slot = LF_NO_SLOT;
  lf_add_to_total(report, wait, now, 1);
  lf_submit(report);
  return 0;
}

// The program on contention_end writes one half of a CPU's slots, and that on sched_switch the other. The
// kernel never runs either twice on one CPU. A reader copies a slot, and trusts the copy if the serial was
// even and has not changed.
__noinline int lf_count_wait(struct lf_wait* wait, __u64 task, __u32 tid, __u64 now) {
  struct lf_wait_totals* totals = lf_totals_here();
  if (!wait || !totals) return 0;
  totals->times.in_waits += now - wait->since;
  const __u64 length = now - lf_start_of_wait(wait, tid);
  if (!wait->is_timed || !lf_is_wanted(length)) return 0;
  if (lf_blame_settings.over && length >= lf_blame_settings.over)
    return lf_report_long_wait(wait, task, tid, now);

  const __u64 half = wait->is_unreported ? LF_TOTALS / 2 : 0;
  const __u64 slot = lf_within(half + lf_hash(wait->lock.address + tid, LF_TOTAL_BITS - 1), LF_TOTALS);
  struct lf_wait_total* total = &totals->slots[slot];
  if (!lf_continues(total, wait, task, tid)) {
    if (total->total != 0) lf_report_total(total);
    total->serial++;
    lf_order_stores();
    total->slot = bpf_get_smp_processor_id() * LF_TOTALS + slot;
    lf_start_total(total, wait, task, tid);
    lf_order_stores();
    total->serial++;
  }
  lf_add_to_total(total, wait, now, 0);
  return 0;
}
