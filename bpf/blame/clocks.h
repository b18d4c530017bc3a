// SPDX-License-Identifier: MIT OR GPL-2.0
// Accounts for all the time of the target's tasks, from one context switch to the next.
//
// A task's clock is written by the switches that it takes part in, which the scheduler puts in order. A waker
// on another CPU writes only `woken`. If it comes while the task is still leaving, that moment counts as
// sleep.
#pragma once

#include "bpf/blame/stacks.h"
#include "bpf/blame/throttles.h"
#include "bpf/track/waits.h"

LF_ARRAY(lf_clocks, struct lf_clock_set);

enum { LF_SLEEPS_IN_A_PERIOD = 16 };

LF_INLINE struct lf_clock_set* lf_clock_set_of(__u32 tid) {
  const __u32 index = tid % LF_WAIT_SETS;
  return lf_blame_settings.accounts_for_time ? bpf_map_lookup_elem(&lf_clocks, &index) : 0;
}

__noinline int lf_way_of_clock(struct lf_clock_set* set, __u32 tid) {
  for (int way = 0; set && way < LF_WAYS; way++) {
    if (set->tids[way] == tid) return way;
  }
  return -1;
}

LF_INLINE struct lf_clock* lf_clock_of(__u32 tid) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  const int way = lf_way_of_clock(set, tid);
  return set && way >= 0 ? &set->clocks[lf_within(way, LF_WAYS)] : 0;
}

__noinline int lf_start_clock(__u64 task, __u32 tid, __u64 since, __u32 state) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  if (!set || !lf_is_target(task, tid)) return 0;
  for (__u32 way = 0; way < LF_WAYS; way++) {
    if (set->tids[lf_within(way, LF_WAYS)] != 0 ||
        __sync_val_compare_and_swap(&set->tids[lf_within(way, LF_WAYS)], 0, tid) != 0)
      continue;
    set->clocks[lf_within(way, LF_WAYS)] = (struct lf_clock){since, 0, state};
    return 1;
  }
  __sync_fetch_and_add(&lf_control.unclocked_switches, 1);
  return 0;
}

LF_INLINE void lf_stop_clock(__u32 tid) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  const int way = lf_way_of_clock(set, tid);
  if (set && way >= 0) set->tids[lf_within(way, LF_WAYS)] = 0;
}

LF_INLINE int lf_clocks_run(void) {
  return lf_blame_settings.accounts_for_time && lf_control.started && !lf_control.stopped;
}

// Adds the time from the clock's last change until `now`. Returns the part that was a sleep.
LF_INLINE __u64 lf_add_time(struct lf_times* times, const struct lf_clock* clock, __u32 tid, __u64 now) {
  if (now <= clock->since) return 0;
  const __u64 length = now - clock->since;
  if (clock->state == LF_RUNNING) {
    times->on_cpu += length;
    return 0;
  }
  const struct lf_wait* wait = lf_sleeping_wait_of(tid);
  if (wait && wait->since) {
    times->off_cpu_in_waits += length;
    return 0;
  }
  __u64 sleep = clock->woken >= clock->since && clock->woken < now ? clock->woken - clock->since : length;
  if (clock->state != LF_SLEEPING) sleep = 0;
  times->asleep += sleep;
  times->runnable += length - sleep;
  return sleep;
}

LF_INLINE void lf_clock_wake_up(__u32 tid) {
  struct lf_clock* clock = lf_clocks_run() && lf_is_followed(tid) ? lf_clock_of(tid) : 0;
  if (clock) clock->woken = bpf_ktime_get_ns();
}

// Short sleeps are sampled: the one that completes a period stands for all of that.
LF_INLINE void lf_report_sleep(struct task_struct* task, __u64 length, __u64 now) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu) return;
  if (length < lf_blame_settings.period) {
    cpu->unreported_sleep += length;
    if (cpu->unreported_sleep < lf_blame_settings.period) return;
    length = lf_blame_settings.period;
    cpu->unreported_sleep -= length;
  }
  // A long one is worth its stack however busy the CPU is.
  const int is_long = length > 64 * lf_blame_settings.period;
  struct lf_sleep* sleep = is_long || lf_can_afford(&cpu->sleeps, now, LF_SLEEPS_IN_A_PERIOD)
                               ? lf_reserve_within(LF_FOR_KERNEL_STACKS, sizeof *sleep)
                               : 0;
  if (!sleep) return;
  sleep->report = LF_SLEEP;
  sleep->length = length;
  lf_take_off_cpu_stack(task, &sleep->stack);
  lf_submit(sleep);
}

// With the arguments of sched_switch.
LF_INLINE void lf_clock_departure(const __u64* arguments, __u32 tid, struct lf_times* times, __u64 now) {
  const __u64 task = bpf_get_current_task();
  const __u32 state = (__u8)arguments[0] || (__u32)arguments[3] == 0 ? LF_PREEMPTED : LF_SLEEPING;
  const int has_ended = (arguments[3] & LF_TASK_DEAD) != 0;
  struct lf_clock* clock = lf_clock_of(tid);
  if (!clock) {
    if (!has_ended) lf_start_clock(task, tid, now, state);
    return;
  }
  clock->state = LF_RUNNING;  // The pass that started it may have seen it just before it ran.
  lf_add_time(times, clock, tid, now);
  clock->woken = 0;
  clock->since = now;
  clock->state = state;
  if (lf_is_blocked(arguments[3]) && lf_is_in_iowait(task)) lf_note_throttles(task);
  if (has_ended || !lf_is_target(task, tid)) lf_stop_clock(tid);
}

LF_INLINE void lf_clock_arrival(struct task_struct* task, struct lf_times* times, __u64 now) {
  const __u32 tid = task->pid;
  struct lf_clock* clock = lf_clock_of(tid);
  if (!clock) {
    const int is_new = task->nvcsw + task->nivcsw == 0 && task->start_time > lf_control.started;
    if (lf_start_clock(lf_address_of(task), tid, now, LF_RUNNING) && is_new)
      times->runnable += now - task->start_time;
    return;
  }
  const __u64 sleep = lf_add_time(times, clock, tid, now);
  *clock = (struct lf_clock){now, 0, LF_RUNNING};
  if (sleep) lf_report_sleep(task, sleep, now);
}

LF_INLINE void lf_clock_switch(const __u64* arguments, struct task_struct* previous,
                               struct task_struct* next) {
  if (!lf_clocks_run()) return;
  const int leaves = previous->pid && lf_is_followed(previous->pid),
            comes = next->pid && lf_is_followed(next->pid);
  struct lf_wait_totals* totals = leaves || comes ? lf_totals_here() : 0;
  if (!totals) return;
  const __u64 now = bpf_ktime_get_ns();
  if (leaves) lf_clock_departure(arguments, previous->pid, &totals->times, now);
  if (comes) lf_clock_arrival(next, &totals->times, now);
}

// Starts a task's clock, in the pass over all tasks that begins a run.
LF_INLINE void lf_start_first_clock(struct task_struct* task) {
  const __u64 address = lf_address_of(task);
  if (!lf_is_followed(task->pid) || (task->__state & LF_TASK_DEAD)) return;
  // A task that has switched since the start has a clock already.
  if (!lf_clock_of(task->pid)) lf_start_clock(address, task->pid, lf_control.started, lf_state_of(address));
}

// Reads the time since a task's last switch, and changes nothing. Returns whether it has a clock.
LF_INLINE int lf_read_open_time(struct lf_open_time* open, struct task_struct* task, __u64 end) {
  const struct lf_clock* clock = lf_clock_of(task->pid);
  if (!clock) return 0;
  open->times = (struct lf_times){};
  open->sleep.length = lf_add_time(&open->times, clock, task->pid, end);
  const struct lf_wait* wait = lf_sleeping_wait_of(task->pid);
  if (wait && wait->since && wait->since < end) open->times.in_waits = end - wait->since;
  open->kernel_state = task->__state;
  open->sleep.stack.depth = 0;
  if (open->sleep.length && !lf_is_on_cpu(lf_address_of(task))) lf_take_stack_of(task, &open->sleep.stack);
  return 1;
}
