// SPDX-License-Identifier: MIT OR GPL-2.0
// Blame's programs.
#include "bpf/blame/cpu_users.h"
#include "bpf/blame/samples.h"
#include "bpf/blame/sleeps.h"
#include "bpf/blame/spinners.h"
#include "bpf/track/old_waits.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("raw_tp/contention_begin")
int lf_blame_begins(__u64* arguments) {
  if (!lf_control.hooks_open_waits || lf_control.stopped || lf_goes_on_from_spin(arguments)) return 0;
  const __u32 tid = bpf_get_current_pid_tgid();
  struct lf_wait* wait = lf_open_wait(tid, arguments[0], arguments[1]);
  if (!wait) return 0;
  lf_start_timing(wait, bpf_get_current_task(), tid, 0, 0);
  lf_publish_wait(wait, arguments[0]);
  lf_sample_own_wait_if_due(arguments, wait);
  return 0;
}

// After the stop the table stands still, as a picture of the waits that had not ended.
SEC("raw_tp/contention_end")
int lf_blame_ends(const __u64* arguments) {
  const __u32 tid = bpf_get_current_pid_tgid();
  if (lf_control.stopped) {
    lf_note_late_end(bpf_get_current_task(), tid);
    return 0;
  }
  struct lf_wait* wait = lf_wait_that_ends(tid, arguments[0]);
  if (!wait) return 0;
  const __u64 now = wait->since ? bpf_ktime_get_ns() : 0;
  if ((int)arguments[1] == 0 && lf_control.keeps_history) lf_on_acquire(wait, now);
  if (wait->since) lf_count_wait(wait, bpf_get_current_task(), tid, now);
  lf_close_wait(wait, tid);
  return 0;
}

SEC("?raw_tp/contended_release")
int lf_blame_release(__u64* arguments) {
  lf_on_contended_release(arguments, arguments[0]);
  return 0;
}

// These two are 0 for most of the machine's tasks, whose switches and wake-ups are of no interest.
LF_INLINE __u64 lf_is_noted_or_in_noted_process(const struct task_struct* task) {
  return lf_is_noted(task->pid) | lf_is_noted(task->tgid);
}

LF_INLINE int lf_may_be_accounted_for(const struct task_struct* task) {
  return lf_blame_settings.accounts_for_time && lf_is_followed(task->pid);
}

// This and the next run for every task of the machine, and mostly return at once.
SEC("tp_btf/sched_waking")
int lf_blame_waking(__u64* arguments) {
  struct task_struct* woken = (void*)arguments[0];
  if (!(lf_is_noted_or_in_noted_process(woken) | lf_control.keeps_history) && !lf_may_be_accounted_for(woken))
    return 0;
  lf_clock_wake_up(arguments, woken);
  if (lf_control.keeps_history) {
    lf_note_wake_up(woken);
  } else if (!lf_unreported_wait_of(woken->pid)) {
    return 0;
  }
  const struct lf_wait* wait = lf_sleeping_wait_of(woken->pid);
  if (wait && !lf_is_woken_in_passing(wait, (void*)arguments))
    lf_on_wake_up(lf_address_of(woken), woken->pid);
  return 0;
}

SEC("tp_btf/sched_switch")
int lf_blame_switch(__u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  struct task_struct* next = (void*)arguments[2];
  if (!(lf_is_noted_or_in_noted_process(previous) | lf_is_noted_or_in_noted_process(next) |
        lf_control.keeps_history) &&
      !LF_HOOKS_SLEEPING_LOCKS && !lf_may_be_accounted_for(previous) && !lf_may_be_accounted_for(next) &&
      !lf_may_leave_to_wait(arguments))
    return 0;
  lf_end_spin_at_switch(previous->pid);
  lf_clock_switch(arguments, previous, next);
  if (lf_unreported_wait_of(previous->pid)) lf_end_unreported_wait(bpf_get_current_task(), previous->pid);
  if (LF_HOOKS_SLEEPING_LOCKS) lf_switch_hooked_holders(previous, next);
  lf_begin_unreported_wait(arguments, previous->pid);

  if (lf_control.keeps_history || (lf_is_noted(next->pid) && lf_contains(&lf_off_cpu_holders, next->pid))) {
    const __u64 now = lf_control.keeps_history ? bpf_ktime_get_ns() : 0;
    if (now && previous->pid) {
      const __u32 state = lf_state_on_leaving(arguments);
      lf_note_departure(previous->pid, previous->nvcsw + previous->nivcsw, now, state);
      if (state == LF_THROTTLED || (lf_is_blocked(arguments[3]) && lf_is_in_iowait(bpf_get_current_task())))
        lf_note_throttles(bpf_get_current_task());
    }
    if (next->pid) lf_report_return(next, now);
  }
  // Last, since the clock and the off-CPU interval go by the wait.
  if (lf_unreported_wait_of(next->pid)) lf_end_unreported_wait(lf_address_of(next), next->pid);
  return 0;
}

SEC("perf_event")
int lf_blame_tick(struct bpf_perf_event_data* context) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || lf_control.stopped) return 0;
  const __u32 tid = bpf_get_current_pid_tgid();
  const int in_kernel = !LF_IS_USER_MODE(context->regs);
  const __u64 now = bpf_ktime_get_ns();
  cpu->registers = lf_registers_of(context);
  lf_time_spin(context, cpu, in_kernel, now);
  // A task in user mode waits for no lock.
  if (!in_kernel) lf_forget_sleeping_wait(tid);
  if (!in_kernel) lf_forget_spins_unless_of(lf_this_cpu(), LF_NO_ANSWER);
  cpu->running = bpf_get_current_task();
  cpu->wants_stack = cpu->off_cpu_holder = 0;
  lf_sample_contended_locks(&cpu->tick, now, in_kernel);
  lf_sample_spun_owners(&cpu->tick);
  if (cpu->off_cpu_holder) lf_note_throttles(cpu->off_cpu_holder);
  lf_tick_for_wakers(now);
  if (lf_control.started) lf_sample_cpu_user(now);
  if (cpu->wants_stack & LF_KEEPS_IT) {
    lf_take_own_stack(context, &cpu->kept_stack);
    cpu->kept_at = now;
    cpu->kept_task = cpu->running;
  }
  if (cpu->wants_stack & ~LF_KEEPS_IT) lf_report_running_stack(context, now, cpu->wants_stack & ~LF_KEEPS_IT);
  return 0;
}

SEC("?raw_tp/sched_process_fork")
int lf_blame_fork(const __u64* arguments) {
  lf_follow_child_of_waker(arguments[1]);
  return lf_follow_fork(arguments);
}

SEC("?raw_tp/sched_process_exec")
int lf_blame_exec(const __u64* arguments) { return lf_follow_exec(arguments); }

// The rest are run by hand, one after the other, for what causes no event.

SEC("?iter/task")
int lf_find_named(struct bpf_iter__task* context) {
  const __u64 task = context->task ? lf_address_of(context->task) : 0;
  if (task && lf_blame_settings.stays_loaded) lf_follow_only_if_named(task);
  if (task && !lf_blame_settings.stays_loaded) lf_follow_if_named(task);
  return 0;
}

SEC("iter/task")
int lf_find_sleepers(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  return visited ? lf_report_sleeper(context, lf_is_target(lf_address_of(visited), visited->pid)) : 0;
}

// The arguments are those that lockfilter::adopt() gives.
SEC("raw_tp")
int lf_adopt_wait(const __u64* arguments) {
  const struct lf_old_wait old = {arguments[0], arguments[1], arguments[2], arguments[3], arguments[7]};
  static struct lf_unreported_wait found;
  found.lock_class = old.flags >> LF_WAIT_CLASS_SHIFT;
  found.owner = arguments[4];
  found.user_address = arguments[5];
  found.traits = arguments[8];
  found.blocker = arguments[9];
  const __u64 range_key = lf_range_key(old.address, arguments[10]);
  // It may have given up spinning before the tracepoints were attached.
  if (lf_goes_on(&old) && lf_hand_over_spin(lf_blame_cpu(LF_OF_TASK(old.task, thread_info.cpu)),
                                            lf_tid_of(old.task), old.address, old.flags))
    return 0;
  struct lf_wait* wait = lf_open_old_wait(&old);
  if (!wait) return 0;
  __u64 since = arguments[6];
  barrier_var(since);  // Or the compiler chooses between two pointers, which 6.12 refuses for a context.
  if (!lf_blame_settings.stays_loaded) since = lf_control.started;
  lf_start_timing(wait, old.task, lf_tid_of(old.task), since, range_key);
  *lf_cpu_time_at_wait(lf_tid_of(old.task)) =
      (struct lf_cpu_time){lf_tid_of(old.task), LF_OF_TASK(old.task, se.sum_exec_runtime)};
  lf_note_user_wait(wait, old.task, &found);
  lf_publish_old_wait(wait, &old);
  lf_sample_waiter_if_due(wait, old.task, &found, 0);
  return 0;
}

SEC("iter/task")
int lf_find_off_cpu_holders(struct bpf_iter__task* context) {
  static struct lf_off_cpu_holder holder;
  struct task_struct* const visited = context->task;
  if (!visited || !lf_contains(&lf_off_cpu_holders, visited->pid)) return 0;
  lf_describe_interval_of(&holder.interval, visited);
  holder.context.pid = 0;
  if (lf_wants_user_stack(lf_address_of(visited)))
    lf_describe_user_context(&holder.context, lf_address_of(visited));
  if (lf_has_stayed_away(lf_address_of(visited), holder.interval.switches))
    bpf_seq_write(context->meta->seq, &holder, sizeof holder);
  return 0;
}

SEC("?iter/task")
int lf_start_clocks(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (visited) lf_start_first_clock(visited);
  return 0;
}

SEC("?iter/task")
int lf_read_clocks(struct bpf_iter__task* context) {
  static struct lf_open_time open;
  struct task_struct* const visited = context->task;
  if (visited && lf_read_open_time(&open, visited)) bpf_seq_write(context->meta->seq, &open, sizeof open);
  return 0;
}

SEC("iter/task")
int lf_find_unfinished(struct bpf_iter__task* context) {
  static struct lf_wait_total total;
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u32 its_cpu = visited->thread_info.cpu;
  const struct lf_cpu* cpu = bpf_map_lookup_elem(&lf_cpus, &its_cpu);
  const struct lf_wait* wait = lf_sleeping_wait_of(visited->pid);
  if (!wait && cpu && cpu->spinning_tid == (__u32)visited->pid && cpu->spins[0].address)
    wait = &cpu->spins[0];
  lf_order_loads();  // That spin is another CPU's, and its address publishes the rest.
  const __u64 end = lf_control.stopped ? lf_control.stopped : bpf_ktime_get_ns();
  if (!wait || !wait->is_timed || lf_start_of_wait(wait, visited->pid) + lf_blame_settings.over >= end)
    return 0;
  lf_start_total(&total, wait, lf_address_of(visited), visited->pid);
  lf_add_to_total(&total, wait, end, lf_blame_settings.over != 0);
  const struct lf_late_end* late = lf_late_end_of(total.tid);
  if (late->tid == total.tid) {
    lf_order_loads();
    total.operation = late->operation;
  }
  bpf_seq_write(context->meta->seq, &total, sizeof total);
  return 0;
}
