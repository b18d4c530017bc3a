// SPDX-License-Identifier: MIT OR GPL-2.0
// Reports the memory around a lock, from which user space finds the lock's object.
//
// That object lives for as long as the lock has waiters. Once it has none, its memory can go to another. So
// each new run of waiters is checked: by its first waiter if the last report is old, and otherwise by the
// first tick that samples its holder. No holder is therefore charged to an object that has gone.
#pragma once

#include "bpf/blame/releases.h"
#include "bpf/blame/stacks.h"

// When a lock was last reported. Locks that share one of these are only reported more often.
struct lf_latest_waiter {
  __u64 address;  // With a private futex's program added.
  __u64 reported;
};

LF_INLINE struct lf_latest_waiter* lf_latest_waiter_of(__u64 address) {
  enum { BITS = 12 };
  static struct lf_latest_waiter waiter_samples[1 << BITS];
  return &waiter_samples[lf_hash(address, BITS)];
}

LF_INLINE int lf_has_other_waiters(const struct lf_wait* wait) {
  const __u32 entry = wait->entry - 1U;
  const struct lf_contended_set* set =
      entry < LF_CONTENDED_ENTRIES ? lf_contended_set_at(entry / LF_WAYS) : 0;
  return set && (set->words[lf_within(entry, LF_WAYS)] & LF_MAX_WAITERS) > 1;
}

// A futex has no object, and an mmap_lock is known by its process.
LF_INLINE int lf_may_change_object(const struct lf_lock_id* lock) {
  return !lf_is_static_address(lock->address) && !LF_IS(lock->lock_class % 32, LF_FUTEX_CLASSES) &&
         !lock->process;
}

// Notes that the present run of waiters has been reported, or has left that to a tick.
LF_INLINE void lf_note_check(__u32 entry) {
  const struct lf_contended* contended = entry < LF_CONTENDED_ENTRIES ? lf_contended_at(entry) : 0;
  if (contended) lf_hold_at(entry)->checked_since = contended->since;
}

// It has no waiter and no stack yet.
LF_INLINE struct lf_waiter_stack* lf_start_waiter_sample(const struct lf_lock_id* lock, __u64 address,
                                                         __u64 now) {
  struct lf_waiter_stack* report = lf_reserve_within(LF_FOR_SAMPLES, sizeof *report);
  if (!report) return 0;
  report->report = LF_WAITER_STACK;
  report->may_be_new = 1;
  report->address = address;
  report->has_bytes = LF_IS(lock->lock_class % 32, LF_FUTEX_CLASSES) ||
                      !LF_UNREADABLE(report->bytes, address - LF_BYTES_AROUND_LOCK / 2);
  report->time = now;
  report->lock = *lock;
  report->stack.depth = 0;
  report->waiter = (struct lf_task_id){};
  return report;
}

// Leaves the stack to the caller, and with it the submitting. A private futex's key comes back with its mm's
// address, so for one of those `program` tells its uses apart.
LF_INLINE struct lf_waiter_stack* lf_start_waiter_sample_if_due(const struct lf_wait* wait, __u64 task,
                                                                __u64 program) {
  enum { SHORTEST_NS = 8 * 1000 * 1000, LONGEST_NS = 2000 * 1000 * 1000, REPEATS_IN_A_PERIOD = 2 };
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || (!wait->is_timed && (wait->classes & LF_CPU_CLASSES))) return 0;
  const __u64 key = wait->lock.address, now = wait->since ? wait->since : bpf_ktime_get_ns();
  const __u64 address = wait->classes & LF_FLOCK_CLASSES ? wait->address : key;
  struct lf_latest_waiter* last = lf_latest_waiter_of(key);
  const __s64 age = last->address == key + program ? (__s64)(now - last->reported) : LONGEST_NS;
  const int is_first = !lf_has_other_waiters(wait), may_be_new = is_first && !lf_is_static_address(key);
  const int needs_check = is_first && lf_may_change_object(&wait->lock);
  const int is_due = age >= LONGEST_NS || (needs_check && age >= SHORTEST_NS &&
                                           lf_can_afford(&cpu->waiter_samples, now, REPEATS_IN_A_PERIOD));
  if (is_first && wait->entry - 1U < LF_CONTENDED_ENTRIES)
    lf_hold_at(wait->entry - 1U)->unidentified = needs_check && !is_due ? address : 0;
  if (is_first && !is_due) lf_note_check(wait->entry - 1U);
  if (!is_due) return 0;
  *last = (struct lf_latest_waiter){key + program, now};

  struct lf_waiter_stack* report = lf_start_waiter_sample(&wait->lock, address, now);
  if (!report) return 0;
  if (is_first) lf_note_check(wait->entry - 1U);
  report->may_be_new = may_be_new;
  lf_identify(&report->waiter, task);
  return report;
}

// The same with the stack, for a wait of the current task.
LF_INLINE void lf_sample_own_wait_if_due(void* context, const struct lf_wait* wait) {
  struct lf_waiter_stack* report = lf_start_waiter_sample_if_due(wait, bpf_get_current_task(), 0);
  if (!report) return;
  lf_take_own_stack(context, &report->stack);
  lf_submit(report);
}

// Reports the memory around the tick's lock, if nobody has since its first waiter came.
__noinline int lf_identify_sampled_lock(struct lf_tick* tick) {
  if (!tick) return 0;
  struct lf_hold* hold = lf_hold_at(tick->entry);
  const struct lf_contended* contended = lf_contended_at(tick->entry);
  const struct lf_lock_id* lock = &tick->sample.lock;
  // A tick can come after the first waiter has been counted, and before it has got to its check.
  const int is_early = contended && *(volatile __u64*)&hold->checked_since != contended->since &&
                       lf_may_change_object(lock) && !LF_IS(lock->lock_class % 32, LF_FLOCK_CLASSES);
  const __u64 address = is_early ? lock->address : *(volatile __u64*)&hold->unidentified;
  struct lf_waiter_stack* report =
      address ? lf_start_waiter_sample(&tick->sample.lock, address, tick->time) : 0;
  if (!report) return 0;
  lf_submit(report);
  lf_latest_waiter_of(tick->sample.lock.address)->reported = tick->time;
  hold->unidentified = 0;
  lf_note_check(tick->entry);
  return 0;
}
