// SPDX-License-Identifier: MIT OR GPL-2.0
// Keeps a clock for each task of the target and of its wakers, and accounts for all the time of the target's.
//
// A task's clock is written by the switches that it takes part in, which the scheduler puts in order. A waker
// on another CPU writes only words of its own. If it comes while the task is still leaving, that moment
// counts as sleep.
#pragma once

#include "bpf/blame/throttles.h"
#include "bpf/track/waits.h"

LF_ARRAY(lf_clocks, struct lf_clock_set);

LF_INLINE struct lf_clock_set* lf_clock_set_of(__u32 tid) {
  const __u32 index = tid % LF_WAIT_SETS;
  return lf_blame_settings.follows_wakers ? bpf_map_lookup_elem(&lf_clocks, &index) : 0;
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

// For the paths of every switch, where a call costs more than all else. Nearly every task has the first way.
LF_INLINE struct lf_clock* lf_likely_clock_of(__u32 tid) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  return set && set->tids[0] == tid ? &set->clocks[0] : lf_clock_of(tid);
}

LF_INLINE int lf_clocks_run(void) {
  return lf_blame_settings.follows_wakers && lf_control.started && !lf_control.stopped;
}

// A quick test, which most of the machine's tasks fail.
LF_INLINE int lf_may_have_clock(__u32 tid, __u32 process) {
  return tid &&
         ((lf_blame_settings.accounts_for_time && lf_is_followed(tid)) || lf_contains(&lf_wakers, process));
}

LF_INLINE int lf_is_accounted_for(__u64 task, __u32 tid) {
  return lf_blame_settings.accounts_for_time && lf_is_target(task, tid);
}

// Returns whether it has started one for a task of the target.
__noinline int lf_start_clock(__u64 task, __u32 tid, __u64 since, __u32 state) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  const int is_target = lf_is_accounted_for(task, tid);
  if (!set || (!is_target && !lf_contains(&lf_wakers, LF_OF_TASK(task, tgid)))) return 0;
  // A waker leaves the last ways to the target.
  for (__u32 way = 0; way < (is_target ? LF_WAYS : LF_WAYS / 2); way++) {
    if (set->tids[lf_within(way, LF_WAYS)] != 0 ||
        __sync_val_compare_and_swap(&set->tids[lf_within(way, LF_WAYS)], 0, tid) != 0)
      continue;
    struct lf_clock* clock = &set->clocks[lf_within(way, LF_WAYS)];
    *clock =
        (struct lf_clock){.since = since, .complete_since = since, .state = state, .is_target = is_target};
    clock->cpu_time = LF_OF_TASK(task, se.sum_exec_runtime);
    clock->kernel_state = LF_OF_TASK(task, __state);
    return is_target;
  }
  if (is_target) __sync_fetch_and_add(&lf_control.unclocked_switches, 1);
  return 0;
}

LF_INLINE void lf_stop_clock(__u32 tid) {
  struct lf_clock_set* set = lf_clock_set_of(tid);
  const int way = lf_way_of_clock(set, tid);
  lf_order_stores();  // Or one of ours could land in the clock of the next task to take the way.
  if (set && way >= 0) set->tids[lf_within(way, LF_WAYS)] = 0;
}

LF_INLINE int lf_is_in_timed_wait(__u32 tid) {
  const struct lf_wait* wait = lf_unlikely_wait_of(tid);
  return wait && wait->since;
}

__noinline int lf_make_up_for_skipped_switch(struct lf_clock* clock, __u32 tid, __u64 now, __u64 cpu_time) {
  static struct lf_times of_nobody;
  struct lf_wait_totals* totals = lf_totals_here();
  if (clock && totals)
    lf_make_up_switch(clock->is_target ? &totals->times : &of_nobody, clock, lf_is_in_timed_wait(tid), now,
                      cpu_time);
  return 0;
}

// Adds up the time until a switch, at which the task `leaves` or comes.
LF_INLINE void lf_advance_clock(struct lf_clock* clock, struct lf_times* times, struct task_struct* task,
                                const int leaves, __u64 now) {
  const __u64 cpu_time = task->se.sum_exec_runtime;
  if ((clock->state == LF_RUNNING) != leaves) lf_make_up_for_skipped_switch(clock, task->pid, now, cpu_time);
  if (clock->is_target) lf_add_time(times, clock, !leaves && lf_is_in_timed_wait(task->pid), now);
  clock->cpu_time = cpu_time;
}

// Only the task that uses up a cgroup's quota is seen to be throttled. Those that are queued behind it are
// too.
LF_INLINE void lf_note_if_throttled(__u64 task, __u64 now) {
  const __u64 group = lf_throttled_group_of(task);
  struct lf_blame_cpu* cpu = group ? lf_here() : 0;
  if (!cpu) return;
  lf_note_throttles(task);
  cpu->throttled_group = group;
  cpu->throttled_at = now;
}

// What few departures of the current task need.
__noinline int lf_finish_departure(__u32 tid, __u32 kernel_state, __u64 now) {
  const __u64 task = bpf_get_current_task();
  const int has_ended = (kernel_state & LF_TASK_DEAD) != 0;
  struct lf_clock* clock = lf_clock_of(tid);
  if (!clock)
    return has_ended ? 0 : lf_start_clock(task, tid, now, kernel_state == 0 ? LF_PREEMPTED : LF_SLEEPING);
  clock->is_target = lf_is_accounted_for(task, tid);
  if (lf_is_blocked(kernel_state) && lf_is_in_iowait(task)) lf_note_throttles(task);
  if (kernel_state == 0) lf_note_if_throttled(task, now);
  if (has_ended || (!clock->is_target && !lf_contains(&lf_wakers, bpf_get_current_pid_tgid() >> 32)))
    lf_stop_clock(tid);
  return 0;
}

// `kernel_state` is 0 if the task could run on.
LF_INLINE void lf_clock_departure(struct task_struct* task, struct lf_times* times, __u32 kernel_state,
                                  __u64 now) {
  struct lf_clock* clock = lf_likely_clock_of(task->pid);
  if (clock) {
    lf_advance_clock(clock, times, task, 1, now);
    clock->woken = clock->has_wake_up = 0;
    clock->since = now;
    clock->state = kernel_state == 0 ? LF_PREEMPTED : LF_SLEEPING;
    clock->kernel_state = kernel_state;
  }
  const int is_throttled =
      kernel_state == 0 && LF_HAS(cfs_rq, throttle_count) && task->se.cfs_rq->throttle_count != 0;
  if (!clock || !clock->is_target || lf_target.cgroup_count || is_throttled ||
      (kernel_state & (LF_TASK_UNINTERRUPTIBLE | LF_TASK_DEAD)))
    lf_finish_departure(task->pid, kernel_state, now);
}

// For a task that comes to a CPU with no clock.
LF_INLINE void lf_start_clock_on_arrival(struct task_struct* task, struct lf_times* times, __u64 now) {
  const int is_new = task->nvcsw + task->nivcsw == 0 && task->start_time > lf_control.started;
  if (lf_start_clock(lf_address_of(task), task->pid, now, LF_RUNNING) && is_new)
    times->runnable += now - task->start_time;
}

// Starts a task's clock, in a pass over all tasks. The target's other threads are the likeliest wakers.
LF_INLINE void lf_start_first_clock(struct task_struct* task) {
  const __u64 address = lf_address_of(task);
  if (!lf_may_have_clock(task->pid, task->tgid) || (task->__state & LF_TASK_DEAD)) return;
  const int is_target = lf_is_accounted_for(address, task->pid);
  if (is_target && !lf_target.is_system_wide) lf_follow_process(task->tgid);
  // A task that has switched since the start has a clock already.
  if (lf_clock_of(task->pid)) return;
  const __u64 left = bpf_ktime_get_ns() - lf_time_off_cpu(address);
  const __u32 state = lf_state_of(address);
  lf_start_clock(address, task->pid, is_target || left < lf_control.started ? lf_control.started : left,
                 state == LF_THROTTLED ? LF_PREEMPTED : state);
}
