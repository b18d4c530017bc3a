// SPDX-License-Identifier: MIT OR GPL-2.0
// Reports what tasks did off the CPU. BPF can unwind only a task that the kernel hands it, so the stack of an
// off-CPU interval is taken as it ends. It is wanted of a known holder, and of any task that was away while a
// sample found a lock whose holder has yet to be named.
#pragma once

#include "bpf/blame/stacks.h"
#include "bpf/blame/throttles.h"
#include "bpf/track/waits.h"

enum { LF_DEPARTURES = 1 << 13, LF_STACKS_IN_A_PERIOD = 16 };

// How a task last left the CPU. Tasks that share one overwrite each other's, which only loses precision.
struct lf_departure {
  __u32 tid;
  __u32 switches;  // Tells whether this is of its present off-CPU interval.
  __u64 left, woken;
  __u64 unreported_until;
  __u32 state, woken_state;
};

static struct lf_departure lf_departures[LF_DEPARTURES];
static struct lf_task_set lf_off_cpu_holders;
// When a sample last found a holder that has yet to be named.
static __u64 lf_unnamed_at;

LF_INLINE struct lf_departure* lf_departure_of(__u32 tid) {
  return &lf_departures[lf_within(tid, LF_DEPARTURES)];
}

LF_INLINE __u64 lf_unreported_until(__u32 tid) {
  const struct lf_departure* departure = lf_departure_of(tid);
  return departure->tid == tid ? departure->unreported_until : 0;
}

LF_INLINE struct lf_departure* lf_note_departure(__u32 tid, __u32 switches, __u64 time, __u32 state) {
  struct lf_departure* departure = lf_departure_of(tid);
  *departure = (struct lf_departure){tid, switches, time, 0, lf_unreported_until(tid), state, state};
  return departure;
}

// One of which nothing is noted has been runnable since before the history starts, or a wake-up would have
// been.
LF_INLINE struct lf_departure* lf_present_departure(__u32 tid, __u32 switches, __u32 state_otherwise) {
  struct lf_departure* departure = lf_departure_of(tid);
  if (departure->tid == tid && departure->switches == switches) return departure;
  return lf_note_departure(tid, switches, 0, state_otherwise);
}

LF_INLINE void lf_note_wake_up(struct task_struct* task) {
  struct lf_departure* departure = lf_present_departure(task->pid, task->nvcsw + task->nivcsw, LF_SLEEPING);
  // A sleep that no sample fell in needs no exact end.
  if (departure->left >= lf_unnamed_at) {
    departure->woken = departure->left;
    departure->woken_state = LF_PREEMPTED;
    return;
  }
  departure->woken = bpf_ktime_get_ns();
  departure->woken_state = lf_runnable_state(lf_address_of(task));
  if (departure->woken_state == LF_THROTTLED) lf_note_throttles(lf_address_of(task));
}

// The lock that a holder waits for. The mode tells the victim of a freeze from the task that freezes.
LF_INLINE void lf_describe_awaited(struct lf_lock_id* awaited, const struct lf_wait* wait) {
  *awaited = (struct lf_lock_id){};
  if (!wait) return;
  *awaited = wait->lock;
  if (LF_IS(LF_PERCPU_READ, wait->classes)) awaited->lock_class = LF_PERCPU_READ;
}

LF_INLINE void lf_describe_interval_of(struct lf_off_cpu_interval* interval, struct task_struct* task) {
  const struct lf_wait* wait = lf_sleeping_wait_of(task->pid);
  interval->report = LF_OFF_CPU_INTERVAL;
  interval->tid = task->pid;
  interval->switches = task->nvcsw + task->nivcsw;
  interval->returned = 0;
  lf_describe_awaited(&interval->awaited, wait);
  lf_take_off_cpu_stack(task, &interval->stack);
}

// Whether an interval is to have its user stack. Known holders of locks in user space have a budget of their
// own.
__noinline int lf_can_afford_user_stack(__u64 task, __u32 tid, int is_holder, __u64 now) {
  enum { PERIODS = 16, FOR_HOLDERS = 24, FOR_OTHERS = 8 };
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || !lf_wants_user_stack(task)) return 0;
  if (is_holder || lf_blame_settings.wants_user_stacks) return lf_has_room_for_user_stack(1);
  const int has_held = lf_contains(&lf_user_lock_holders, tid);
  return lf_has_room_for_user_stack(has_held) &&
         lf_can_afford_within(has_held ? &cpu->holders_stacks : &cpu->sleepers_stacks, now,
                              has_held ? FOR_HOLDERS : FOR_OTHERS, PERIODS);
}

// `now` is 0 unless history is kept.
LF_INLINE void lf_report_return(struct task_struct* task, __u64 now) {
  const __u32 tid = task->pid;
  const int is_holder = lf_contains(&lf_off_cpu_holders, tid);
  if (is_holder) lf_remove(&lf_off_cpu_holders, tid);
  struct lf_blame_cpu* cpu = lf_here();
  struct lf_departure* departure = lf_present_departure(tid, task->nvcsw + task->nivcsw, LF_PREEMPTED);
  const int was_sampled = now != 0 && departure->left < lf_unnamed_at;
  if (!cpu || (!is_holder && !was_sampled)) return;
  struct lf_off_cpu_interval* interval = 0;
  const __u64 address = lf_address_of(task);
  if (is_holder || lf_can_afford(&cpu->off_cpu, now, LF_STACKS_IN_A_PERIOD))
    interval = lf_reserve_with_user_stack(sizeof *interval, address,
                                          lf_can_afford_user_stack(address, tid, is_holder, now));
  if (!interval) {
    departure->unreported_until = now;
    return;
  }
  lf_describe_interval_of(interval, task);
  interval->left = departure->left;
  interval->woken = departure->woken;
  interval->returned = now;
  interval->state = departure->state;
  interval->woken_state = departure->woken_state;
  lf_submit(interval);
}
