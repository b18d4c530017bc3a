// SPDX-License-Identifier: MIT OR GPL-2.0
// What blame's programs share, and how they report.
#pragma once

#include "bpf/abi/blame.h"
#include "bpf/kernel/objects.h"
#include "bpf/track/describe.h"
#include "bpf/track/noted_tasks.h"

// One run of one CPU's timer.
struct lf_tick {
  __u64 time, elapsed;
  __u64 number;
  __u64 stride;  // Locks that have had waiters for long are sampled at only one tick in this many.
  __u64 turns;   // A bit in every `stride`.
  __u64 sampled_sets;
  __u64 in_kernel;
  __u64 entry;
  struct lf_lock_sample sample;  // Of that contended lock.
};

// How many costly reports of one kind a CPU has made in the period that began at `since`.
struct lf_budget {
  __u64 since, spent;
};

// Why a tick reports the current task's stack, or only keeps it. Several may be set.
enum lf_stack_wanted { LF_MAY_HOLD = 1, LF_HOLDS = 2, LF_MAY_WAKE = 4, LF_KEEPS_IT = 8 };

// The task that this CPU's ticks find spinning. See spinners.h.
struct lf_spin {
  __u64 address;                   // Of the lock, or 0 if there is no such task.
  __u64 since;                     // When its wait began, which tells that wait from a later one.
  __u64 seen, period;              // By the latest tick, which came that long after the one before.
  __u64 task, nvcsw, nivcsw;       // Its counts are of when it last spun.
  __u64 is_queued;                 // Whether it has been seen asleep in the lock's queue since.
  __u64 owner;                     // The latest that its ticks have found.
  struct lf_lock_sample of_owner;  // Its time is 0 unless it is yet to be reported.
  struct lf_activity owners_activity;
  __u32 sighted;     // The task of `sightings`,
  __u8 sightings;    // which has a bit for each of the latest ticks.
  __u8 is_spinning;  // At this tick, even if its lock is not known.
  struct lf_wait_total total;
};

// A thread that a mutex of its own process has named. Looking it up by its number takes twenty reads.
struct lf_known_owner {
  __u32 process, number;
  __u64 task, started;
};

enum { LF_KNOWN_OWNERS = 32 };

struct lf_blame_cpu {
  struct lf_spin spin;
  __u64 running;          // The task on this CPU. It is kept only if hooks record holds.
  __u64 unreported_spin;  // Waiting for spinlocks that is too little for a sample so far.
  __u64 waker_sampled_at, waker_complete_since;  // Of the latest task that a tick has found with a clock.
  struct lf_budget off_cpu, sleeps, waiter_samples, holders_stacks, sleepers_stacks;
  __u64 throttled_group, throttled_at;  // The latest that a task with a clock has left this CPU for.
  __u64 registers;                      // Of the latest tick.
  // The stack that a tick has kept while a spinlock had waiters, with that tick's time and task.
  struct lf_frames kept_stack;
  __u64 kept_at, kept_task;
  __u64 use_sampled_at;
  struct lf_cpu_use use;
  __u64 is_reporting;
  __u64 wants_stack;                                    // An lf_stack_wanted.
  __u64 off_cpu_holder;                                 // A holder that this tick has found off the CPU.
  struct lf_tick tick;                                  // The latest. It would not fit on the stack.
  struct lf_known_owner known_owners[LF_KNOWN_OWNERS];  // Only the program on sched_switch uses them.
};

const volatile struct lf_blame_settings lf_blame_settings = {};
struct lf_blame_control lf_control = {};

// The processes whose tasks have clocks although they are not the target: they have woken a task that has
// one, or have slept with a lock.
struct lf_task_set lf_wakers = {};

LF_INLINE void lf_follow_process(__u32 process) {
  if (!lf_blame_settings.follows_wakers || !process || lf_contains(&lf_wakers, process)) return;
  lf_note_task(process);
  lf_insert(&lf_wakers, process);
}

LF_ARRAY(lf_blame_cpus, struct lf_blame_cpu);

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_wait_totals);
} lf_totals SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 8 << 20);
} lf_reports SEC(".maps");

LF_INLINE struct lf_blame_cpu* lf_blame_cpu(__u32 cpu) { return bpf_map_lookup_elem(&lf_blame_cpus, &cpu); }

LF_INLINE struct lf_blame_cpu* lf_here(void) { return lf_blame_cpu(bpf_get_smp_processor_id()); }

LF_INLINE struct lf_wait_totals* lf_totals_here(void) {
  const __u32 cpu = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&lf_totals, &cpu);
}

// The ring has a spinlock, and a wait for that one must not be reported through it.
LF_INLINE void* lf_try_reserve(const __u64 size) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu) return 0;
  cpu->is_reporting++;
  void* report = bpf_ringbuf_reserve(&lf_reports, size, 0);
  cpu->is_reporting--;
  return report;
}

LF_INLINE void* lf_reserve(const __u64 size) {
  void* report = lf_try_reserve(size);
  if (!report) __sync_fetch_and_add(&lf_control.lost_reports, 1);
  return report;
}

// While user space falls behind, what matters least is left out first. The last sixteenth of the ring is kept
// for the totals of waits and for releases, without which a wait would have no length and no holder.
enum lf_ring_sixteenths {
  LF_FOR_OTHER_USER_STACKS = 2,
  LF_FOR_HOLDERS_USER_STACKS = 10,
  LF_FOR_KERNEL_STACKS = 12,
  LF_FOR_SAMPLES = 15
};

LF_INLINE int lf_has_room(enum lf_ring_sixteenths most) {
  return bpf_ringbuf_query(&lf_reports, BPF_RB_AVAIL_DATA) <
         bpf_ringbuf_query(&lf_reports, BPF_RB_RING_SIZE) / 16 * most;
}

LF_INLINE void* lf_reserve_within(enum lf_ring_sixteenths most, const __u64 size) {
  if (lf_has_room(most)) return lf_reserve(size);
  __sync_fetch_and_add(&lf_control.lost_reports, 1);
  return 0;
}

LF_INLINE void lf_submit(void* report) { bpf_ringbuf_submit(report, BPF_RB_NO_WAKEUP); }

// Stacks are costly, and a busy machine switches far more often than it is sampled.
LF_INLINE int lf_can_afford_within(struct lf_budget* budget, __u64 now, const __u64 most,
                                   const __u64 periods) {
  if (now - budget->since > periods * lf_blame_settings.period) *budget = (struct lf_budget){now, 0};
  return budget->spent++ < most;
}

LF_INLINE int lf_can_afford(struct lf_budget* budget, __u64 now, const __u64 most) {
  return lf_can_afford_within(budget, now, most, 1);
}

// Only user space can speed the timers up, so the first wait after an idle period wakes it.
__noinline int lf_note_waits(void) {
  if (lf_control.has_waits || __sync_lock_test_and_set(&lf_control.has_waits, 1)) return 0;
  __u64* alarm = lf_try_reserve(sizeof *alarm);
  if (!alarm) return 0;  // Then it is busy anyway.
  *alarm = LF_ALARM;
  bpf_ringbuf_submit(alarm, BPF_RB_FORCE_WAKEUP);
  return 0;
}
