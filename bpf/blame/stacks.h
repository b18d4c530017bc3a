// SPDX-License-Identifier: MIT OR GPL-2.0
// Takes tasks' stacks, the user's too if that is wanted.
#pragma once

#include "bpf/blame/state.h"
#include "bpf/kernel/user_memory.h"

LF_INLINE void lf_take_own_stack(void* context, struct lf_frames* stack) {
  lf_describe_activity(stack, bpf_get_current_task(), 0);
  stack->depth = lf_depth(bpf_get_stack(context, stack->addresses, sizeof stack->addresses, 0));
}

// The processes of the target that have waited for a lock of user space, and those that have owned one. Their
// user stacks are what explains it.
static struct lf_task_set lf_with_user_locks;
// The threads that have been found to hold one.
static struct lf_task_set lf_user_lock_holders;

LF_INLINE int lf_has_user_locks(__u64 task) {
  return lf_contains(&lf_with_user_locks, LF_OF_TASK(task, tgid));
}

LF_INLINE int lf_wants_user_stack(__u64 task) {
  if (lf_blame_settings.wants_user_stacks) return !lf_is_kernel_thread(task);
  return lf_has_user_locks(task);
}

LF_INLINE int lf_has_room_for_user_stack(int is_holders) {
  return lf_has_room(is_holders ? LF_FOR_HOLDERS_USER_STACKS : LF_FOR_OTHER_USER_STACKS);
}

// The task is the current one, or is off the CPU. One that comes to a CPU is not current yet.
LF_INLINE void lf_copy_user_stack(struct lf_user_stack* stack, __u64 task, const __u64 chunks) {
  lf_describe_user_context(&stack->context, task);
  const __u64 start = stack->context.registers[LF_USER_SP_AT / sizeof(__u64)] & ~(__u64)(LF_USER_CHUNK - 1);
  const int is_current = task == bpf_get_current_task();
  __u64 place = 0;
  stack->size = 0;
  for (__u64 chunk = 0; chunk < chunks; chunk++, place += LF_USER_CHUNK) {
    const __u64 address = start + chunk * LF_USER_CHUNK;
    if (!is_current && (chunk == 0 || address % LF_SMALLEST_PAGE_SIZE == 0))
      place = lf_translate(lf_blame_settings.direct_map, task, address);
    if ((is_current ? bpf_probe_read_user(stack->bytes[chunk], LF_USER_CHUNK, (void*)address)
                    : bpf_probe_read_kernel(stack->bytes[chunk], LF_USER_CHUNK, (void*)place)) != 0)
      break;
    stack->size += LF_USER_CHUNK;
  }
}

__noinline int lf_copy_whole_user_stack(struct lf_user_stack* stack, __u64 task) {
  if (stack) lf_copy_user_stack(stack, task, LF_USER_CHUNKS);
  return 0;
}

// A report of `size` bytes, followed by that task's user stack if that is wanted.
LF_INLINE void* lf_reserve_with_user_stack(const __u64 size, __u64 task, int is_wanted) {
  if (!is_wanted) return lf_reserve_within(LF_FOR_KERNEL_STACKS, size);
  void* report = lf_reserve_within(LF_FOR_KERNEL_STACKS, size + sizeof(struct lf_user_stack));
  if (report) lf_copy_whole_user_stack(report + size, task);
  return report;
}

// `reasons` are of lf_stack_wanted. With LF_KEEPS_IT, it is the stack that was kept.
LF_INLINE void lf_report_running_stack(void* context, __u64 time, __u32 reasons) {
  const int has_room =
      lf_has_room_for_user_stack((reasons & LF_HOLDS) || lf_blame_settings.wants_user_stacks);
  struct lf_running_stack* report = lf_reserve_with_user_stack(
      sizeof *report, bpf_get_current_task(),
      has_room && ((reasons & LF_MAY_WAKE) || lf_wants_user_stack(bpf_get_current_task())));
  if (!report) return;
  const struct lf_blame_cpu* cpu = lf_here();
  report->complete_since = cpu && (reasons & LF_MAY_WAKE) ? cpu->waker_complete_since : 0;
  if (reasons & LF_MAY_WAKE) lf_identify(&report->task, bpf_get_current_task());
  report->report = LF_RUNNING_STACK;
  report->tid = bpf_get_current_pid_tgid();
  report->time = time;
  if (cpu && (reasons & LF_KEEPS_IT)) {
    bpf_probe_read_kernel(&report->stack, sizeof report->stack, &cpu->kept_stack);
  } else {
    lf_take_own_stack(context, &report->stack);
  }
  lf_submit(report);
}
