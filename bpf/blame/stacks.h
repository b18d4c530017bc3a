// SPDX-License-Identifier: MIT OR GPL-2.0
// Reports the current task's stacks, the user's too if that is wanted.
#pragma once

#include "bpf/blame/state.h"

LF_INLINE void lf_take_own_stack(void* context, struct lf_frames* stack) {
  lf_describe_activity(stack, bpf_get_current_task(), 0);
  stack->depth = lf_depth(bpf_get_stack(context, stack->addresses, sizeof stack->addresses, 0));
}

// The processes of the target that have waited for a lock of user space, and those that have owned one. Their
// user stacks are what explains it.
static struct lf_task_set lf_with_user_locks;
static __u64 lf_user_lock_seen_at;
// The threads that have been found to hold one.
static struct lf_task_set lf_user_lock_holders;

LF_INLINE int lf_has_user_locks(__u64 task) {
  return lf_user_lock_seen_at && lf_contains(&lf_with_user_locks, LF_OF_TASK(task, tgid));
}

LF_INLINE int lf_wants_user_stack(__u64 task) {
  if (lf_blame_settings.wants_user_stacks) return !lf_is_kernel_thread(task);
  return lf_has_user_locks(task);
}

LF_INLINE int lf_has_room_for_user_stack(int is_holders) {
  return lf_has_room(is_holders ? LF_FOR_HOLDERS_USER_STACKS : LF_FOR_OTHER_USER_STACKS);
}

// Copies from the chunk that the stack pointer is in, and returns the size.
LF_INLINE __u64 lf_copy_chunks(void* bytes, __u64 stack_pointer, const __u64 most) {
  const void* start = (void*)(stack_pointer & ~(__u64)(LF_USER_CHUNK - 1));
  __u64 size = 0;
  while (size < most * LF_USER_CHUNK && bpf_probe_read_user(bytes + size, LF_USER_CHUNK, start + size) == 0)
    size += LF_USER_CHUNK;
  return size;
}

// Copies the user stack of the current task, or of another in the same process.
__noinline int lf_copy_user_stack(struct lf_user_stack* stack, __u64 task) {
  if (!stack) return 0;
  lf_describe_user_context(&stack->context, task);
  stack->size =
      lf_copy_chunks(stack->bytes, stack->context.registers[LF_USER_SP_AT / sizeof(__u64)], LF_USER_CHUNKS);
  return 0;
}

// A report of `size` bytes, followed by the current task's user stack if that is wanted.
LF_INLINE void* lf_reserve_with_user_stack(const __u64 size, int is_wanted) {
  if (!is_wanted) return lf_reserve_within(LF_FOR_KERNEL_STACKS, size);
  void* report = lf_reserve_within(LF_FOR_KERNEL_STACKS, size + sizeof(struct lf_user_stack));
  if (report) lf_copy_user_stack(report + size, bpf_get_current_task());
  return report;
}

// `reasons` are of lf_stack_wanted.
LF_INLINE void lf_report_running_stack(void* context, __u64 time, __u32 reasons) {
  const int has_room =
      lf_has_room_for_user_stack((reasons & LF_HOLDS) || lf_blame_settings.wants_user_stacks);
  struct lf_running_stack* report = lf_reserve_with_user_stack(
      sizeof *report, has_room && ((reasons & LF_MAY_WAKE) || lf_wants_user_stack(bpf_get_current_task())));
  if (!report) return;
  const struct lf_blame_cpu* cpu = lf_here();
  report->complete_since = cpu && (reasons & LF_MAY_WAKE) ? cpu->waker_complete_since : 0;
  if (reasons & LF_MAY_WAKE) lf_identify(&report->task, bpf_get_current_task());
  report->report = LF_RUNNING_STACK;
  report->tid = bpf_get_current_pid_tgid();
  report->time = time;
  lf_take_own_stack(context, &report->stack);
  lf_submit(report);
}

// An off-CPU interval ends before its task is current, when the task's memory is out of reach. So with user
// stacks its report is held back, until whichever of our programs runs first in that task. Mostly that is as
// it lets go of the lock, and at the latest as it leaves the CPU. Each sends this before it reports anything
// else.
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
  struct lf_off_cpu_interval* interval = lf_reserve_with_user_stack(sizeof *interval, is_in_same_call);
  if (!interval) return 0;
  bpf_probe_read_kernel(interval, sizeof *interval, &cpu->held_back);
  lf_submit(interval);
  return 0;
}
