// SPDX-License-Identifier: MIT OR GPL-2.0
// Reports the current task's stacks, the user's too if that is wanted.
#pragma once

#include "bpf/blame/state.h"

LF_INLINE void lf_take_own_stack(void* context, struct lf_frames* stack) {
  lf_describe_activity(stack, bpf_get_current_task(), 0);
  stack->depth = lf_depth(bpf_get_stack(context, stack->addresses, sizeof stack->addresses, 0));
}

__noinline int lf_describe_user_context(struct lf_user_context* context, __u64 task) {
  if (!context || !lf_blame_settings.wants_user_stacks) return 0;
  context->pid = lf_is_kernel_thread(task) || !LF_OF_TASK(task, mm) ? 0 : lf_user_pid(task);
  context->tid = lf_user_tid(task);
  context->program = LF_OF_TASK(task, group_leader, start_time) + LF_OF_TASK(task, self_exec_id);
  bpf_probe_read_kernel(context->registers, sizeof context->registers, (void*)lf_user_registers_of(task));
  return 0;
}

LF_INLINE void lf_copy_user_stack(struct lf_user_stack* stack) {
  lf_describe_user_context(&stack->context, bpf_get_current_task());
  const __u64 start = stack->context.registers[LF_USER_SP_AT / sizeof(__u64)] & ~(__u64)(LF_USER_CHUNK - 1);
  stack->size = 0;
  for (__u64 chunk = 0; chunk < LF_USER_CHUNKS; chunk++) {
    if (bpf_probe_read_user(stack->bytes[chunk], LF_USER_CHUNK, (void*)start + chunk * LF_USER_CHUNK) != 0)
      break;
    stack->size += LF_USER_CHUNK;
  }
}

// A report of `size` bytes, followed by the current task's user stack if that is wanted.
LF_INLINE void* lf_reserve_with_user_stack(const __u64 size, int is_wanted) {
  if (!is_wanted) return lf_reserve(size);
  void* report = lf_reserve(size + sizeof(struct lf_user_stack));
  if (report) lf_copy_user_stack(report + size);
  return report;
}

LF_INLINE void lf_report_running_stack(void* context, __u64 time) {
  struct lf_running_stack* report = lf_reserve_with_user_stack(
      sizeof *report, lf_blame_settings.wants_user_stacks && !lf_is_kernel_thread(bpf_get_current_task()));
  if (!report) return;
  report->report = LF_RUNNING_STACK;
  report->tid = bpf_get_current_pid_tgid();
  report->time = time;
  lf_take_own_stack(context, &report->stack);
  lf_submit(report);
}

// An absence ends before its task is current, when the task's memory is out of reach. So with user stacks its
// report is held back, until whichever of our programs runs first in that task. Mostly that is as it lets go
// of the lock, and at the latest as it leaves the CPU. Each sends this before it reports anything else.
LF_INLINE void lf_hold_back(struct lf_blame_cpu* cpu, __u64 task) {
  cpu->user_ip = lf_word_at(lf_user_registers_of(task) + LF_USER_IP_AT);
  cpu->user_sp = lf_word_at(lf_user_registers_of(task) + LF_USER_SP_AT);
  cpu->holds_back = 1;
}

__noinline int lf_send_held_back(void) {
  struct lf_blame_cpu* cpu = lf_blame_settings.wants_user_stacks ? lf_here() : 0;
  if (!cpu || !cpu->holds_back || !__sync_lock_test_and_set(&cpu->holds_back, 0)) return 0;
  const __u64 registers = lf_user_registers_of(bpf_get_current_task());
  const int is_in_same_call = cpu->user_ip == lf_word_at(registers + LF_USER_IP_AT) &&
                              cpu->user_sp == lf_word_at(registers + LF_USER_SP_AT);
  struct lf_absence* absence = lf_reserve_with_user_stack(sizeof *absence, is_in_same_call);
  if (!absence) return 0;
  bpf_probe_read_kernel(absence, sizeof *absence, &cpu->held_back);
  lf_submit(absence);
  return 0;
}
