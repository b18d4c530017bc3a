// SPDX-License-Identifier: MIT OR GPL-2.0
// Times each wait exactly, and keeps the set of locks that the target waits for.
#pragma once

#include "bpf/blame_state.h"

enum { LF_INTRODUCED_BITS = 12 };

static __u64 lf_introduced[1 << LF_INTRODUCED_BITS];

// Each CPU sums up its latest waits here, and reports a sum only to make room.
LF_ARRAY(lf_tallies, struct lf_tallies);

LF_INLINE __u32 lf_global_process(__u64 task) {
  return BPF_CORE_READ((struct task_struct___facts*)task, tgid);
}

__noinline int lf_is_target(__u64 task) {
  if (lf_blame_settings.process_count && !lf_contains(lf_followed, lf_global_process(task))) return 0;
  return lf_is_in_cgroups(task, lf_blame_settings.cgroups, lf_blame_settings.cgroup_count);
}

// The process whose mmap_lock is at `address`, or 0.
__noinline int lf_process_of_lock(__u64 address, __u64 waiter) {
  const struct mm_struct* mm = (void*)(address - LF_OFFSET(mm_struct, mmap_lock));
  const struct task_struct* owner = LF_HAS(mm_struct, owner) ? BPF_CORE_READ(mm, owner) : (void*)waiter;
  // A bad read is slow, and most other locks have no pointer there.
  if ((__u64)owner >> 56 != 0xff || BPF_CORE_READ(owner, mm) != mm) return 0;
  return lf_process_number((__u64)owner);
}

__noinline int lf_is_selected(__u64 address, __u32 classes, __u64 waiter) {
  for (__u32 i = 0; i < LF_MAX_SELECTED && i < lf_blame_settings.selected_count; i++) {
    const volatile struct lf_lock* lock = lf_lock_at(i);
    if (!(lf_blame_settings.selected[i] & classes)) continue;
    if (lock->place == LF_AT_ADDRESS) {
      if (lock->address == address) return 1;
    } else if (LF_USES(places, LF_ON_PATH) && lock->place == LF_ON_PATH) {
      if (lf_follow_path(lock, waiter) == address) return 1;
    } else if (lf_is_in_place(lock, address)) {
      return 1;
    }
  }
  return 0;
}

LF_INLINE __u32 lf_family(__u32 classes) {
  const __u32 owner_class = lf_owner_class(classes);
  if (owner_class != LF_NO_CLASS) return owner_class;
  if (classes & (LF_BIT(LF_PERCPU_READ) | LF_BIT(LF_PERCPU_WRITE))) return LF_PERCPU_WRITE;
  if (classes & LF_BIT(LF_SEMAPHORE)) return LF_SEMAPHORE;
  return classes & LF_BIT(LF_SPIN) ? LF_SPIN : LF_RWLOCK_WRITE;
}

LF_INLINE __u64 lf_queue_tag(__u64 address) {
  return address * 0xd6e8feb86659fd93ULL & ~(__u64)LF_QUEUE_LENGTH;
}

// A CPU may spin with interrupts off, and so with no timer.
LF_INLINE __u32 lf_home_for(const struct lf_wait* wait) {
  const __u32 cpu = bpf_get_smp_processor_id();
  if (!LF_IS(wait->lock.family % LF_CLASSES, LF_CPU_CLASSES)) return cpu;
  return cpu == 0 ? 1 : cpu - 1;
}

// Adds a waiter to this queue if it is the lock's, or else if it is empty and `may_open`.
__noinline int lf_try_queue(struct lf_wait* wait, __u32 index, int may_open) {
  if (!wait) return 0;
  const __u64 tag = lf_queue_tag(wait->lock.address);
  __u64* word = &lf_queue_words[lf_within(index, LF_QUEUES)];
  for (__u32 tries = 0; tries < LF_WAYS; tries++) {
    const __u64 before = *(volatile __u64*)word;
    const __u64 waiters = before & LF_QUEUE_LENGTH;
    if (before - waiters != tag && (waiters != 0 || !may_open)) return 0;
    if (__sync_val_compare_and_swap(word, before, tag + waiters + 1) != before) continue;
    if (waiters == 0)
      lf_queues[lf_within(index, LF_QUEUES)] = (struct lf_queue){wait->lock, wait->since, lf_home_for(wait)};
    wait->ticket = index + 1;
    return 1;
  }
  return 0;
}

LF_INLINE void lf_join_queue(struct lf_wait* wait) {
  const __u32 first = lf_first_way(wait->lock.address, LF_QUEUE_BITS);
  for (__u32 i = 0; i < 2 * LF_WAYS; i++) {
    if (lf_try_queue(wait, first + i % LF_WAYS, i >= LF_WAYS)) return;
  }
  __sync_fetch_and_add(&lf_losses.unsampled_waits, 1);
}

__noinline int lf_start_wait(struct lf_wait* wait, __u64 task, __u64 address, __u32 classes, __u64 since) {
  if (!wait) return 0;
  struct lf_lock_id lock = {address, lf_family(classes), 0};
  if (lock.family == LF_RWSEM_WRITE) lock.process = lf_process_of_lock(address, task);
  // On PREEMPT_RT, a writer first waits for the rt-mutex inside the lock.
  if (LF_IS_REALTIME && lock.family == LF_RT_MUTEX) {
    const __u64 outer = address - LF_OFFSET(rwbase_rt, rtmutex);
    const __u32 writers = LF_BIT(LF_RWSEM_WRITE) | LF_BIT(LF_RT_RWLOCK_WRITE);
    lock.process = lf_process_of_lock(outer, task);
    if (lock.process || (!lf_is_selected(address, classes, task) && lf_is_selected(outer, writers, task))) {
      lock.address = outer;
      lock.family = LF_RWSEM_WRITE;
      classes = writers;
    }
  }
  const int selected = lf_is_selected(lock.address, classes, task);
  wait->since = since;
  wait->lock = lock;
  wait->ticket = 0;
  wait->reads = LF_IS(LF_RWSEM_READ, classes);
  wait->counts = (selected || !lf_blame_settings.selected_count) && lf_is_target(task);
  if (wait->counts && (selected || LF_IS(lock.family, LF_OWNED_CLASSES))) lf_join_queue(wait);
  barrier();
  wait->address = address;
  return 0;
}

LF_INLINE void lf_clear_wait(struct lf_wait* wait) {
  if (wait->ticket) __sync_fetch_and_add(&lf_queue_words[lf_within(wait->ticket - 1, LF_QUEUES)], -1);
  wait->ticket = 0;
  barrier();
  wait->address = 0;
}

// The kernel skips a program that is already running on the CPU, and so a wait's end can go unseen.
LF_INLINE void lf_abandon_wait(struct lf_wait* wait) {
  if (wait->counts) __sync_fetch_and_add(&lf_losses.untimed_waits, 1);
  lf_clear_wait(wait);
}

// The index of a wait that is now the task's, or -1.
__noinline int lf_claim_wait(__u64 task) {
  const __u32 first = lf_first_way(task, LF_WAIT_BITS);
#pragma unroll
  for (__u32 way = 0; way < LF_WAYS; way++) {
    __u64* key = &lf_waiting_tasks[first + way];
    if (*key == 0 && __sync_val_compare_and_swap(key, 0, task) == 0) return first + way;
  }
  if (lf_is_target(task)) __sync_fetch_and_add(&lf_losses.untimed_waits, 1);
  return -1;
}

LF_INLINE void lf_release_wait(int index) {
  barrier();
  lf_waiting_tasks[lf_within(index, 1 << LF_WAIT_BITS)] = 0;
}

// Where to keep a wait that begins. Nowhere if it is part of one that has begun.
LF_INLINE struct lf_wait* lf_place_for_wait(__u64 task, __u64 address, __u32 classes) {
  int index = lf_find_wait(task);
  struct lf_wait* wait;
  if (classes & LF_CPU_CLASSES) {
    struct lf_blame_cpu* cpu = lf_here();
    if (index >= 0 || !cpu || cpu->reporting || !lf_is_target(task)) return 0;
    wait = &cpu->spin;
    if (wait->address && wait->address != address) return 0;
  } else {
    if (index < 0) index = lf_claim_wait(task);
    if (index < 0) return 0;
    wait = lf_wait_at(index);
    // A mutex's waiter begins again each time that it turns from spinning to sleeping.
    if (wait->address == address && (classes & LF_BIT(LF_MUTEX))) return 0;
    if (LF_IS_REALTIME && wait->address + LF_OFFSET(rwbase_rt, rtmutex) == address) return 0;
  }
  if (wait->address) lf_abandon_wait(wait);
  return wait;
}

SEC("raw_tp/contention_begin")
int lf_blame_begins(__u64* arguments) {
  if (!lf_started || lf_stopped) return 0;
  const __u64 task = bpf_get_current_task();
  const __u64 address = arguments[0];
  const __u32 classes = lf_classes_waited_for(arguments[1]);
  struct lf_wait* wait = lf_place_for_wait(task, address, classes);
  if (!wait) return 0;
  lf_start_wait(wait, task, address, classes, bpf_ktime_get_ns());

  // One waiter's stack tells what the lock is for.
  __u64* introduced = &lf_introduced[lf_hash(address, LF_INTRODUCED_BITS)];
  if (*introduced == address || wait->lock.process) return 0;
  *introduced = address;
  lf_report_own_stack(arguments, LF_WAITER_STACK, wait->lock.address, 0);
  return 0;
}

LF_INLINE void lf_open_tally(struct lf_tally* tally, const struct lf_wait* wait, __u64 task) {
  *tally = (struct lf_tally){.report = LF_TALLY, .task = task, .lock = wait->lock};
  lf_identify(&tally->waiter, task);
}

LF_INLINE void lf_add_to_tally(struct lf_tally* tally, const struct lf_wait* wait, __u64 end) {
  const __u64 length = end - wait->since;
  tally->count++;
  tally->total += length;
  if (!wait->ticket) tally->unsampled += length;
  if (length > tally->longest) tally->longest = length;
  tally->end = end;
}

LF_INLINE void lf_report_tally(struct lf_tally* tally) {
  struct lf_tally* report = lf_reserve(sizeof *report);
  if (report) {
    *report = *tally;
    lf_submit(report);
  } else {
    __sync_fetch_and_add(&lf_losses.lost_wait_ns, tally->total);
  }
  tally->count = 0;
}

__noinline int lf_count_wait(struct lf_wait* wait) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct lf_tallies* tallies = bpf_map_lookup_elem(&lf_tallies, &cpu);
  const __u64 now = bpf_ktime_get_ns();
  if (!wait || !tallies || now - wait->since < lf_blame_settings.over) return 0;
  // A task's address alone may be reused.
  const __u64 task = bpf_get_current_task();
  const __u64 identity = task ^ bpf_get_current_pid_tgid() << 40;
  struct lf_tally* tally = &tallies->of[lf_hash(task + (wait->lock.address << 16), LF_TALLY_BITS)];
  const int is_other = tally->task != identity || tally->lock.address != wait->lock.address ||
                       tally->lock.family != wait->lock.family || tally->lock.process != wait->lock.process;
  if (tally->count != 0 && (is_other || tally->count >> 31)) lf_report_tally(tally);
  if (tally->count == 0) lf_open_tally(tally, wait, task);
  tally->task = identity;
  lf_add_to_tally(tally, wait, now);
  if (lf_blame_settings.over) lf_report_tally(tally);
  return 0;
}

SEC("raw_tp/contention_end")
int lf_blame_ends(const __u64* arguments) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || lf_stopped) return 0;
  const __u64 address = arguments[0];
  const int index = cpu->spin.address == address ? -1 : lf_find_wait(bpf_get_current_task());
  struct lf_wait* wait = index >= 0 ? lf_wait_at(index) : &cpu->spin;
  if (wait->address != address) return 0;
  if (wait->counts) lf_count_wait(wait);
  lf_clear_wait(wait);
  if (index >= 0) lf_release_wait(index);
  return 0;
}

// Run by hand, with (task, count of switches, lock, flags), for a wait that began before we attached.
SEC("raw_tp")
int lf_adopt_wait(const __u64* arguments) {
  const __u64 task = arguments[0];
  const int index =
      lf_has_stayed_away(task, arguments[1]) && lf_find_wait(task) < 0 ? lf_claim_wait(task) : -1;
  if (index < 0) return 0;
  struct lf_wait* wait = lf_wait_at(index);
  lf_start_wait(wait, task, arguments[2], lf_classes_waited_for(arguments[3]), lf_started);
  if (lf_has_stayed_away(task, arguments[1]) || wait->since != lf_started || !wait->address) return 0;
  lf_clear_wait(wait);
  lf_release_wait(index);
  return 0;
}

SEC("?raw_tp/sched_process_fork")
int lf_blame_forks(const __u64* arguments) {
  const __u32 child = lf_global_process(arguments[1]);
  if (lf_contains(lf_followed, lf_global_process(arguments[0]))) {
    lf_insert(lf_followed, child);
  } else {
    lf_remove(lf_followed, child);
  }
  return 0;
}
