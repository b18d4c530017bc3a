// SPDX-License-Identifier: MIT OR GPL-2.0
// What a task is doing: its system call, and its work on memory. That can be read of the current task, and of
// one that is off the CPU.
#pragma once

#include "bpf/abi/activity.h"
#include "bpf/kernel/tasks.h"
#include "grammar/sample_words.h"

// It has no user registers. That goes for the threads that io_uring and vhost start within a process, too.
LF_INLINE int lf_is_kernel_thread(__u64 task) {
  enum { PF_IO_WORKER = 0x10, PF_USER_WORKER = 0x4000, PF_KTHREAD = 0x200000 };
  return (LF_OF_TASK(task, flags) & (PF_IO_WORKER | PF_USER_WORKER | PF_KTHREAD)) != 0;
}

// The function of the work item that a worker of the kernel's runs, or 0.
LF_INLINE __u64 lf_work_function_of(__u64 task) {
  enum { PF_WQ_WORKER = 0x20 };
  return LF_OF_TASK(task, flags) & PF_WQ_WORKER ? (__u64)LF_OF_TASK(task, worker_private, data, current_func)
                                                : 0;
}

LF_INLINE int lf_is_in_iowait(__u64 task) {
  return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct*)task, in_iowait);
}

// The helper takes only a task whose type the verifier knows, but the place is the same on every stack.
LF_INLINE __u64 lf_user_registers_of(__u64 task) {
  const __u64 own = lf_address_of((void*)bpf_task_pt_regs(bpf_get_current_task_btf()));
  if (task == bpf_get_current_task()) return own;
  return own - (__u64)LF_OF_TASK(bpf_get_current_task(), stack) + (__u64)LF_OF_TASK(task, stack);
}

// The system call that a task is in. It must not be a kernel thread.
LF_INLINE __u32 lf_syscall_of(__u64 task) {
  const __u32 number = lf_word_at(lf_user_registers_of(task) + LF_SYSCALL_NUMBER_AT);
  return number < LF_NO_SYSCALL ? number : LF_NO_SYSCALL;
}

// The memory cgroup that it reclaims for, or 0. While a task reclaims, it points into the scan's settings.
LF_INLINE struct mem_cgroup* lf_reclaim_target(__u64 reclaim_state) {
  const struct scan_control* scan = (void*)(reclaim_state - LF_OFFSET(scan_control, reclaim_state));
  return BPF_CORE_READ(scan, target_mem_cgroup);
}

LF_INLINE enum lf_reclaim lf_reclaim_of(__u64 task) {
  const __u64 state = (__u64)LF_OF_TASK(task, reclaim_state);
  if (!state) return LF_NO_RECLAIM;
  return lf_reclaim_target(state) ? LF_CGROUP_RECLAIM : LF_GLOBAL_RECLAIM;
}

enum {
  LF_IN_NATIVE_SYSCALL =
      LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL | LF_NUMBERS_SYSCALLS_AS_ARM64 * LF_IN_ARM64_SYSCALL
};

// Only the flags of the system call, and its number.
LF_INLINE struct lf_activity lf_operation_of(__u64 task) {
  if (lf_is_kernel_thread(task))
    return (struct lf_activity){LF_ACTIVITY_IS_KNOWN | LF_IN_KERNEL_THREAD, 0, 0};
  const __u32 number = lf_syscall_of(task);
  if (number == LF_NO_SYSCALL) return (struct lf_activity){LF_ACTIVITY_IS_KNOWN, 0, 0};
  const __u32 width = lf_is_in_32_bit_syscall(task) ? LF_IN_32_BIT_SYSCALL : 0;
  return (struct lf_activity){LF_IN_NATIVE_SYSCALL | width, number, 0};
}

LF_INLINE __u32 lf_syscall_argument(__u64 task, const struct lf_activity* activity, int second) {
  return lf_word_at(lf_user_registers_of(task) +
                    lf_argument_at(second, activity->flags & LF_IN_32_BIT_SYSCALL));
}

__noinline int lf_read_activity(struct lf_activity* activity, __u64 task) {
  if (!activity) return 0;
  *activity = lf_operation_of(task);
  if (lf_is_ioctl(activity->syscall, activity->flags & LF_IN_32_BIT_SYSCALL))
    activity->ioctl = lf_syscall_argument(task, activity, 1);

  const enum lf_reclaim reclaim = lf_reclaim_of(task);
  if (reclaim != LF_NO_RECLAIM)
    activity->flags |= reclaim == LF_CGROUP_RECLAIM ? LF_IN_CGROUP_RECLAIM : LF_IN_GLOBAL_RECLAIM;
  if (lf_is_in_iowait(task)) activity->flags |= LF_IN_IOWAIT;
  if (LF_HAS(task_struct, capture_control) && LF_OF_TASK(task, capture_control))
    activity->flags |= LF_IN_COMPACTION;
  return 0;
}
