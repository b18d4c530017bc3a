// SPDX-License-Identifier: MIT OR GPL-2.0
// Reports the sleeps of the tasks that have clocks, and who ends them.
//
// A busy server sleeps too often to report all. So a sleep is reported if it spans one of the instants that
// lf_control.instant_bits picks. Those are the same for every task, so for each of them user space learns
// what a sleeper waited for, what its waker did just then, and so on. A task with no such sleep was on a CPU.
#pragma once

#include "bpf/blame/clocks.h"
#include "bpf/blame/off_cpu.h"
#include "bpf/kernel/runtimes.h"
#include "bpf/track/channels.h"
#include "bpf/track/unreported/switches.h"

// Its stack has room for only some chunks.
struct lf_sleep_with_stack {
  struct lf_sleep sleep;
  __u64 stack[(__builtin_offsetof(struct lf_user_stack, bytes) + LF_SLEEP_CHUNKS * LF_USER_CHUNK) /
              sizeof(__u64)];
};

__noinline int lf_add_user_stack(struct lf_sleep_with_stack* report, __u64 task) {
  if (report) lf_copy_user_stack((void*)report->stack, task, LF_SLEEP_CHUNKS);
  return 0;
}

LF_INLINE int lf_spans_instant(__u64 begin, __u64 end) {
  return (begin ^ end) >> (lf_control.instant_bits & 63) != 0;
}

// User space spreads the instants out while many sleeps come, so this only bounds a burst.
__noinline int lf_can_afford_sleep(__u64 length, __u64 now) {
  enum { MOST = 128, PERIODS = 32, ALWAYS_FROM_NS = 1 << 28 };
  struct lf_blame_cpu* cpu = lf_here();
  return cpu && (length >= ALWAYS_FROM_NS || lf_can_afford_within(&cpu->sleeps, now, MOST, PERIODS));
}

// All but its interval's stack and lock. `top` is only room.
__noinline int lf_describe_sleep(struct lf_sleep* sleep, const struct lf_clock* clock,
                                 struct lf_stack_top* top, __u64 task, __u64 end) {
  if (!sleep || !clock) return 0;
  struct lf_off_cpu_interval* interval = &sleep->interval;
  interval->report = LF_SLEEP;
  interval->left = clock->since;
  interval->woken = clock->woken;
  interval->returned = end;
  interval->state = clock->state;
  const struct lf_blame_cpu* cpu = lf_here();
  if (cpu && cpu->throttled_at >= (clock->state == LF_SLEEPING ? clock->woken : clock->since) &&
      (clock->woken || clock->state != LF_SLEEPING) && lf_is_in_task_group(task, cpu->throttled_group))
    interval->stack.objects.throttles.cpu = cpu->throttled_group;
  interval->woken_state = interval->stack.objects.throttles.cpu ? LF_THROTTLED : LF_PREEMPTED;
  if (clock->state != LF_SLEEPING) interval->state = interval->woken_state;
  sleep->complete_since = clock->complete_since;
  sleep->kernel_state = clock->kernel_state;
  sleep->is_target = clock->is_target;
  sleep->instant_bits = lf_control.instant_bits;
  lf_identify(&sleep->task, task);
  return lf_find_sleepers_channel(&sleep->channel, top, task);
}

LF_INLINE int lf_report_sleep(struct task_struct* task, const struct lf_clock* clock, __u64 now) {
  const __u32 only = 0;
  struct lf_switch_scratch* scratch = bpf_map_lookup_elem(&lf_switch_scratch, &only);
  if (!scratch || (!clock->has_wake_up && !lf_can_afford_sleep(now - clock->since, now))) return 0;
  struct lf_sleep_with_stack* report = lf_reserve_within(LF_FOR_HOLDERS_USER_STACKS, sizeof *report);
  if (!report) return 0;
  lf_describe_interval_of(&report->sleep.interval, task);
  lf_describe_sleep(&report->sleep, clock, &scratch->top, lf_address_of(task), now);
  lf_add_user_stack(report, lf_address_of(task));
  lf_submit(report);
  return 1;
}

// With the arguments of sched_switch.
LF_INLINE void lf_clock_switch(const __u64* arguments, struct task_struct* previous,
                               struct task_struct* next) {
  if (!lf_clocks_run()) return;
  const int leaves = lf_may_have_clock(previous->pid, previous->tgid),
            comes = lf_may_have_clock(next->pid, next->tgid);
  struct lf_wait_totals* totals = leaves || comes ? lf_totals_here() : 0;
  if (!totals) return;
  const __u64 now = bpf_ktime_get_ns();
  if (leaves) lf_clock_departure(previous, &totals->times, (__u8)arguments[0] ? 0 : arguments[3], now);
  if (!comes) return;

  struct lf_clock* clock = lf_likely_clock_of(next->pid);
  if (!clock) {
    lf_start_clock_on_arrival(next, &totals->times, now);
    return;
  }
  lf_advance_clock(clock, &totals->times, next, 0, now);
  if ((clock->has_wake_up || lf_spans_instant(clock->since, now)) && !lf_report_sleep(next, clock, now))
    clock->complete_since = now;
  clock->since = now;
  clock->woken = clock->has_wake_up = 0;
  clock->state = LF_RUNNING;
}

// The current task wakes a sleeper. Returns whether that is reported.
__noinline int lf_note_waking(__u64 task, __u32 tid, __u64 now) {
  // A process that has just turned out to be a waker has no clocks yet.
  if (!lf_clock_of(tid) && !lf_is_on_cpu(task) && !lf_is_accounted_for(task, tid))
    lf_start_clock(task, tid, now - lf_time_off_cpu(task), LF_SLEEPING);
  struct lf_clock* clock = lf_clock_of(tid);
  if (!clock) return 0;
  clock->woken = now;
  if (clock->state != LF_SLEEPING) return 0;
  if (!lf_spans_instant(clock->since, now) && !(clock->awaits_waker && lf_context(0) == LF_IN_TASK)) return 0;
  return clock->has_wake_up = lf_can_afford_sleep(now - clock->since, now);
}

// Whoever sends a request does not hold its server up, and nor does a kernel thread that only passes input
// on.
LF_INLINE int lf_may_hold_up(const struct lf_wake_up* wake_up, const struct lf_clock* sleeper) {
  if (wake_up->stack.activity.flags & LF_IN_KERNEL_THREAD)
    return wake_up->context == LF_IN_TASK && lf_is_blocked(sleeper->kernel_state);
  if (wake_up->channel.end == LF_CONNECTING_END && wake_up->channel.writes) return 0;
  return wake_up->context == LF_IN_TASK || (wake_up->context == LF_IN_SOFTIRQ && wake_up->channel.own_port);
}

// All but the waker's frames.
__noinline int lf_describe_wake_up(struct lf_wake_up* wake_up, __u64 task, __u32 tid) {
  const __u64 waker = bpf_get_current_task(), ids = bpf_get_current_pid_tgid();
  struct lf_clock* clock = lf_clock_of(tid);
  if (!wake_up || !clock) return 0;
  wake_up->report = LF_WAKE_UP;
  wake_up->tid = tid;
  wake_up->switches = lf_switch_count(task);
  wake_up->time = clock->woken;
  wake_up->context = lf_machine.hardirq_shift ? lf_context(0) : LF_UNKNOWN_CONTEXT;
  wake_up->is_by_child = LF_OF_TASK(waker, real_parent, tgid) == LF_OF_TASK(task, tgid);
  const int has_timed_out = wake_up->context != LF_IN_TASK && lf_syscall_of(task) == LF_SYS_FUTEX;
  const __u64 owner = has_timed_out ? lf_gil_owner(lf_blame_settings.direct_map, task) : 0;
  const __u32 named = lf_tid_of(owner ? owner : waker);
  const struct lf_clock* own = named ? lf_clock_of(named) : 0;
  wake_up->has_gil_owner = owner != 0;
  wake_up->complete_since = own ? own->complete_since : wake_up->time;
  lf_identify(&wake_up->waker, owner ? owner : waker);
  lf_find_used_channel(&wake_up->channel, waker);
  lf_describe_activity(&wake_up->stack, waker, 0);
  wake_up->stack.depth = 0;
  clock->awaits_waker = has_timed_out && !owner;
  if (lf_throttled_group_of(task)) lf_note_throttles(task);
  if (lf_may_hold_up(wake_up, clock)) lf_follow_process(ids >> 32);
  return 0;
}

// With the arguments of sched_waking.
LF_INLINE void lf_clock_wake_up(void* context, struct task_struct* task) {
  if (!lf_clocks_run() || !lf_may_have_clock(task->pid, task->tgid)) return;
  const __u64 now = bpf_ktime_get_ns();
  struct lf_clock* clock = lf_likely_clock_of(task->pid);
  if (clock) clock->woken = now;
  if (clock && !clock->awaits_waker && !lf_spans_instant(clock->since, now)) return;
  if (!lf_note_waking(lf_address_of(task), task->pid, now)) return;
  struct lf_wake_up* wake_up = lf_reserve_within(LF_FOR_KERNEL_STACKS, sizeof *wake_up);
  if (!wake_up) return;
  lf_describe_wake_up(wake_up, lf_address_of(task), task->pid);
  // A local packet is delivered by its sender, and any other by whoever happens to run. The stack tells
  // which.
  if (wake_up->context == LF_IN_SOFTIRQ) lf_take_own_stack(context, &wake_up->stack);
  lf_submit(wake_up);
}

// Whether another task may end its sleep, other than by letting go of a lock.
__noinline int lf_may_await_task(__u64 task) {
  const __u32 state = LF_OF_TASK(task, __state);
  if (lf_is_blocked(state)) return !lf_is_in_iowait(task) && !lf_sleeping_wait_of(lf_tid_of(task));
  return (state & LF_TASK_INTERRUPTIBLE) && !lf_is_kernel_thread(task) &&
         !lf_is_timer_syscall(lf_syscall_of(task));
}

// Samples what wakers do on the CPU, and follows a holder whose sleep another task may end.
__noinline int lf_tick_for_wakers(__u64 now) {
  enum { BETWEEN_SAMPLES_NS = 15 * 1000 * 1000 };
  struct lf_blame_cpu* cpu = lf_clocks_run() ? lf_here() : 0;
  if (!cpu) return 0;
  const __u64 holder = cpu->off_cpu_holder;
  if (holder && lf_may_await_task(holder)) lf_follow_process(LF_OF_TASK(holder, tgid));

  const __u64 ids = bpf_get_current_pid_tgid();
  if (now - cpu->waker_sampled_at < BETWEEN_SAMPLES_NS || !lf_may_have_clock(ids, ids >> 32)) return 0;
  const struct lf_clock* clock = lf_clock_of(ids);
  if (!clock) return 0;
  cpu->waker_complete_since = clock->complete_since;
  cpu->waker_sampled_at = now;
  cpu->wants_stack |= LF_MAY_WAKE;
  return 0;
}

// For sched_process_fork. A reused number inherits nothing.
LF_INLINE void lf_follow_child_of_waker(__u64 child) {
  const __u32 process = LF_OF_TASK(child, tgid);
  if (!lf_blame_settings.follows_wakers || process != lf_tid_of(child)) return;
  if (lf_contains(&lf_wakers, process)) lf_remove(&lf_wakers, process);
  if (lf_contains(&lf_wakers, bpf_get_current_pid_tgid() >> 32)) lf_follow_process(process);
}

// Reads the time since a task's last switch, for a pass over all tasks. Returns whether the pass wants it.
LF_INLINE int lf_read_open_time(struct lf_open_time* open, struct task_struct* task) {
  static struct lf_stack_top top;
  const struct lf_clock* clock = lf_clock_of(task->pid);
  const __u64 end = lf_control.stopped ? lf_control.stopped : bpf_ktime_get_ns();
  if (!clock) return 0;
  const int is_away = clock->state != LF_RUNNING && clock->since < end && !lf_is_on_cpu(lf_address_of(task));
  if (lf_control.lists_until &&
      (!is_away || clock->state != LF_SLEEPING || clock->since <= lf_control.lists_after ||
       clock->since > lf_control.lists_until))
    return 0;
  open->times = (struct lf_times){};
  const struct lf_wait* wait = lf_sleeping_wait_of(task->pid);
  if (clock->is_target) lf_add_time(&open->times, clock, wait && wait->since, end);
  if (wait && wait->since && wait->since < end) open->times.in_waits = end - wait->since;
  open->sleep.interval.returned = 0;
  if (!is_away) return 1;
  lf_describe_interval_of(&open->sleep.interval, task);
  lf_describe_sleep(&open->sleep, clock, &top, lf_address_of(task), end);
  lf_describe_user_context(&open->context, lf_address_of(task));
  return 1;
}
