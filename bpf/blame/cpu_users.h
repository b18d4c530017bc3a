// SPDX-License-Identifier: MIT OR GPL-2.0
// Samples who has a CPU while a task that matters is queued for it.
#pragma once

#include "bpf/blame/clocks.h"
#include "bpf/blame/off_cpu.h"

__noinline int lf_add_if_it_matters(struct lf_cpu_use* use, __u64 task) {
  if (!use || use->count >= LF_QUEUED_TASKS) return 0;
  const __u32 tid = lf_tid_of(task);
  const int has_clock = lf_may_have_clock(tid, LF_OF_TASK(task, tgid));
  if ((!has_clock && !lf_control.keeps_history && !lf_contains(&lf_off_cpu_holders, tid)) ||
      lf_state_of(task) != LF_PREEMPTED)
    return 0;
  use->queued[lf_within(use->count++, LF_QUEUED_TASKS)] = (struct lf_queued_task){
      LF_OF_TASK(task, start_time), lf_user_tid(task), has_clock && lf_is_accounted_for(task, tid)};
  return 0;
}

// Only the fair scheduler lists its tasks. Those of the others seldom wait for long.
__noinline int lf_sample_cpu_user(__u64 now) {
  enum { BETWEEN_SAMPLES_NS = 8 * 1000 * 1000, MOST_VISITED = 32 };
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || !LF_HAS(rq, cfs_tasks) ||
      now - cpu->use_sampled_at < BETWEEN_SAMPLES_NS * (1 + lf_blame_settings.cpu_count / 16))
    return 0;
  const __u64 before = cpu->use_sampled_at;
  cpu->use_sampled_at = now;
  const struct rq* queue = lf_runqueue_of(bpf_get_current_task());
  if (!before || !(__u32)bpf_get_current_pid_tgid() || BPF_CORE_READ(queue, nr_running) < 2) return 0;

  struct lf_cpu_use* use = &cpu->use;
  const __u64 head = (__u64)queue + LF_OFFSET(rq, cfs_tasks);
  __u64 link = lf_word_or_zero(0, head);
  use->count = 0;
  for (int i = 0; i < MOST_VISITED && link && link != head; i++, link = lf_word_or_zero(0, link))
    lf_add_if_it_matters(use, link - LF_OFFSET(task_struct, se.group_node));
  struct lf_cpu_use* report =
      use->count && lf_has_room(LF_FOR_KERNEL_STACKS) ? lf_try_reserve(sizeof *report) : 0;
  if (!report) return 0;
  *report = *use;
  report->report = LF_CPU_USE;
  report->span = now - before;
  report->is_target = lf_is_accounted_for(bpf_get_current_task(), bpf_get_current_pid_tgid());
  lf_identify(&report->user, bpf_get_current_task());
  lf_submit(report);
  return 0;
}
