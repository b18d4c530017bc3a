// SPDX-License-Identifier: MIT OR GPL-2.0
// How the hooks on lock:contention_begin and contention_end write the table of waits. Those are on slow
// paths, so a free lock pays nothing.
//
// The table allocates nothing and takes no lock, since it changes while tasks wait for locks. A wait is
// written by its own task, or for it while it sleeps, and read by anyone. It is filled in first, and its
// address, which publishes it, comes last and goes first. Tasks compete only for a free way, and for a lock's
// count of waiters, each with one compare-and-swap, which is a full barrier. The rest of a contended lock's
// entry needs none: a reader checks its address against the count's word, and the other members only weigh a
// sample.
//
// To begin a wait: lf_open_wait(), then perhaps lf_join_contended(), then lf_publish_wait().
// To end it: lf_wait_that_ends(), then lf_close_wait().
#pragma once

#include "bpf/kernel/locks.h"
#include "bpf/kernel/tasks.h"
#include "bpf/track/waits.h"

// Adds a waiter to that entry if it is the lock's, or else if it is free and `may_open`.
__noinline int lf_try_to_join(struct lf_wait* wait, struct lf_contended_set* set, __u32 way, int may_open) {
  if (!wait || !set) return 0;
  const __u64 own = lf_contended_word(wait->lock.address);
  const __u64 within = lf_within(way, LF_WAYS);
  for (__u32 tries = 0; tries < LF_WAYS; tries++) {
    const __u64 before = *(volatile __u64*)&set->words[within];
    const __u64 waiters = before & LF_MAX_WAITERS;
    if (before - waiters != own && (waiters != 0 || !may_open)) return 0;
    if (__sync_val_compare_and_swap(&set->words[within], before, own + waiters + 1) != before) continue;
    if (waiters != 0) return 1;
    set->locks[within].lock = wait->lock;
    set->locks[within].cpu = bpf_get_smp_processor_id();
    set->locks[within].since = set->latest = wait->since ? wait->since : bpf_ktime_get_ns();
    return 1;
  }
  return 0;
}

// Returns the lock's set, unless that has no room among its first `ways`.
LF_INLINE struct lf_contended_set* lf_take_entry(struct lf_wait* wait, __u32 index, const __u32 ways) {
  struct lf_contended_set* set = lf_contended_set_at(index);
  for (__u32 i = 0; set && i < LF_WAYS + ways; i++) {
    if (!lf_try_to_join(wait, set, i % LF_WAYS, i >= LF_WAYS)) continue;
    wait->entry = 1 + index * LF_WAYS + i % LF_WAYS;
    return set;
  }
  return 0;
}

// A follower leaves its set unmarked, so that nobody looks at the lock until they want to. It also leaves
// room, so that no number of other tasks' locks crowds out the target's.
__noinline int lf_join_as_follower(struct lf_wait* wait) {
  struct lf_contended_set* set =
      wait ? lf_take_entry(wait, lf_hash(wait->lock.address, LF_CONTENDED_BITS), LF_WAYS - 2) : 0;
  if (!set) return 0;
  wait->is_follower = 1;
  __sync_fetch_and_add(&set->locks[lf_within(wait->entry - 1, LF_WAYS)].followers, 1);
  return 1;
}

__noinline int lf_join_contended(struct lf_wait* wait) {
  if (!wait) return 0;
  const __u32 index = lf_hash(wait->lock.address, LF_CONTENDED_BITS);
  const struct lf_contended_set* set = lf_take_entry(wait, index, LF_WAYS);
  if (set) {
    lf_mark_set(lf_shared.busy_sets, index);
    if (set->latest == wait->since) lf_mark_set(lf_shared.recent_sets, index);
    return 1;
  }
  wait->entry = LF_NO_ROOM_FOR_LOCK;
  __sync_fetch_and_add(&lf_shared.uncounted_waiters, 1);
  __sync_fetch_and_add(&lf_shared.locks_left_out, 1);
  return 0;
}

LF_INLINE void lf_publish_wait(struct lf_wait* wait, __u64 address) {
  lf_order_stores();
  wait->address = address;
}

__noinline int lf_withdraw_wait(struct lf_wait* wait) {
  if (!wait) return 0;
  const __u32 entry = wait->entry - 1;
  wait->address = 0;
  wait->entry = 0;
  if (entry == LF_NO_ROOM_FOR_LOCK - 1) __sync_fetch_and_add(&lf_shared.uncounted_waiters, -1);
  struct lf_contended_set* set = entry < LF_CONTENDED_ENTRIES ? lf_contended_set_at(entry / LF_WAYS) : 0;
  if (set && wait->is_follower) __sync_fetch_and_add(&set->locks[lf_within(entry, LF_WAYS)].followers, -1);
  if (set) __sync_fetch_and_add(&set->words[lf_within(entry, LF_WAYS)], -1);
  return 0;
}

// The kernel skips a program that is already running on the CPU, and so a wait's end can go unseen.
LF_INLINE void lf_abandon_wait(struct lf_wait* wait) {
  if (!wait->address) return;
  if (wait->is_timed) __sync_fetch_and_add(&lf_shared.lost_waits, 1);
  lf_withdraw_wait(wait);
}

LF_INLINE void lf_close_wait(struct lf_wait* wait, __u32 tid) {
  lf_withdraw_wait(wait);
  struct lf_wait_set* set = wait->classes & LF_CPU_CLASSES ? 0 : lf_wait_set_of(tid);
  lf_order_stores();  // Or one of ours could land in the wait of the next task to take the way.
  if (set) set->tids[lf_within(wait->way, LF_WAYS)] = 0;
}

// Drops what is left in the table of a task that surely waits for nothing.
__noinline int lf_forget_sleeping_wait(__u32 tid) {
  struct lf_wait* wait = lf_sleeping_wait_of(tid);
  if (!wait) return 0;
  lf_abandon_wait(wait);
  lf_close_wait(wait, tid);
  return 0;
}

// A task spins with preemption off, so whatever another task has left here is over.
__noinline int lf_forget_spins_unless_of(struct lf_cpu* cpu, __u64 tid) {
  if (!cpu || cpu->spinning_tid == tid) return 0;
  for (int level = 0; level < LF_NESTED_SPINS; level++) lf_abandon_wait(&cpu->spins[level]);
  cpu->spinning_tid = tid;
  return 0;
}

LF_INLINE struct lf_wait* lf_place_for_spin(__u32 tid, __u64 address) {
  struct lf_cpu* cpu = lf_this_cpu();
  if (!cpu) return 0;
  lf_forget_spins_unless_of(cpu, tid);
#pragma unroll
  for (int level = 0; level < LF_NESTED_SPINS; level++) {
    struct lf_wait* wait = &cpu->spins[level];
    if (wait->address == address) lf_abandon_wait(wait);
    if (wait->address) continue;
    wait->way = level;
    return wait;
  }
  return 0;
}

// Whether a new wait is only a part of the task's `outer` one.
LF_INLINE int lf_is_part_of(const struct lf_wait* outer, __u64 address, __u32 classes) {
  // A mutex's waiter begins again each time that it turns from spinning to sleeping.
  if (outer->address == address) return LF_IS(LF_MUTEX, classes) && !LF_IS_REALTIME;
  // On PREEMPT_RT, a reader goes on to the rt-mutex inside its lock, and a percpu-rwsem's waiter to a
  // spinlock.
  return LF_IS_REALTIME && outer->address &&
         (lf_rwbase_around(address) == outer->address || outer->lock.lock_class == LF_PERCPU_WRITE);
}

// The way in which to keep a wait that can sleep, or -1.
__noinline int lf_way_for_sleep(struct lf_wait_set* set, __u32 tid, __u64 address, __u32 classes) {
  if (!set) return -1;
  int way = lf_way_of(set, tid);
  if (way >= 0) {
    struct lf_wait* outer = &set->waits[lf_within(way, LF_WAYS)];
    if (lf_is_part_of(outer, address, classes)) return -1;
    lf_abandon_wait(outer);
    return way;
  }
  for (way = 0; way < LF_WAYS; way++) {
    __u32* key = &set->tids[lf_within(way, LF_WAYS)];
    if (*key == 0 && __sync_val_compare_and_swap(key, 0, tid) == 0) return way;
  }
  __sync_fetch_and_add(&lf_shared.lost_waits, 1);
  return -1;
}

// On PREEMPT_RT a writer first waits for the rt-mutex inside an rwsem or rwlock, and the tracepoint does not
// say so. The word before the rt-mutex does, unless its owner is waiting for readers, which the table tells.
__noinline int lf_is_inside_rwbase(__u64 rt_mutex) {
  if (!LF_IS_REALTIME) return 0;
  if (lf_has_rwbase_bias(lf_rwbase_around(rt_mutex))) return 1;
  const __u64 owner = lf_owner(LF_RT_MUTEX, rt_mutex);
  const struct lf_wait* wait = lf_is_kernel_address(owner) ? lf_sleeping_wait_of(lf_tid_of(owner)) : 0;
  return wait && wait->address == lf_rwbase_around(rt_mutex);
}

// With lockdep a mutex has no fast path, so the kernel reports contention even for one that is free.
LF_INLINE int lf_is_free_mutex(__u64 address, __u32 flags) {
  return LF_HAS(mutex, dep_map) && flags == (LF_WAIT_MUTEX | LF_WAIT_SPINS) &&
         lf_owner(LF_MUTEX, address) == 0;
}

// Nothing if there is no room, or if this is part of a wait that has begun. The caller sets `since`.
LF_INLINE struct lf_wait* lf_open_wait(__u32 tid, __u64 address, __u32 flags) {
  if (lf_is_free_mutex(address, flags)) return 0;
  __u32 classes = lf_classes_waited_for(flags);
  struct lf_wait* wait;
  if (classes & LF_CPU_CLASSES) {
    wait = lf_place_for_spin(tid, address);
    if (!wait) return 0;
  } else {
    struct lf_wait_set* set = lf_wait_set_of(tid);
    const int way = lf_way_for_sleep(set, tid, address, classes);
    if (!set || way < 0) return 0;
    wait = &set->waits[lf_within(way, LF_WAYS)];
    wait->way = way;
  }
  if (LF_IS_REALTIME && LF_IS(LF_RT_MUTEX, classes) && lf_is_inside_rwbase(address)) {
    address = lf_rwbase_around(address);
    classes = lf_classes_waited_for(LF_WAIT_RT | LF_WAIT_WRITES);
  }
  wait->lock = (struct lf_lock_id){address, lf_exclusive_class(classes), 0};
  wait->classes = classes;
  wait->is_timed = wait->is_follower = wait->can_time_out = wait->is_retry = wait->has_ended_unseen = 0;
  wait->is_unreported = flags >> LF_WAIT_CLASS_SHIFT != 0;
  wait->since = 0;
  return wait;
}

// The current task's, for lock:contention_end. A semaphore and an rt-mutex share their address with the
// spinlock inside them, so spins come first.
LF_INLINE struct lf_wait* lf_wait_that_ends(__u32 tid, __u64 address) {
  struct lf_cpu* cpu = lf_this_cpu();
  if (!cpu) return 0;
#pragma unroll
  for (int level = 0; level < LF_NESTED_SPINS; level++) {
    if (cpu->spins[level].address == address && cpu->spinning_tid == tid) return &cpu->spins[level];
  }
  struct lf_wait* wait = lf_sleeping_wait_of(tid);
  return wait && wait->address == address ? wait : 0;
}
