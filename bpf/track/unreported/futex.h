// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait on a futex that is a lock in user space. bpf/abi/unreported.h tells those from the others.
#pragma once

#include "bpf/track/unreported/sleeper.h"

// A futex in a shared mapping goes by its file. The kernel has worked that out, in the futex_q on the stack.
__noinline int lf_find_shared_futex(struct lf_futex_call* call, struct lf_stack_top* top) {
  enum { MAX_TRIES = 12, IS_IN_FILE = 1, FLAGS = 3 };
  if (!call || !top) return 0;
  lf_read_stack_top(top);
  int index = -1;
  for (int tries = 0; tries < MAX_TRIES && (index = lf_find_self(top, index + 1)) >= 0; tries++) {
    const struct futex_q* queued = (void*)(lf_address_of_word(top, index) - LF_OFFSET(futex_q, task));
    const __u32 offset = BPF_CORE_READ(queued, key.both.offset);
    if ((offset & ~FLAGS) != call->address % LF_PAGE_SIZE || !(offset & IS_IN_FILE) ||
        !lf_is_kernel_address((__u64)BPF_CORE_READ(queued, lock_ptr)))
      continue;
    call->space = BPF_CORE_READ(queued, key.both.ptr);
    call->bias = (BPF_CORE_READ(queued, key.both.word) << LF_PAGE_SHIFT) + (offset & ~FLAGS) - call->address;
    break;
  }
  return 0;
}

// Only the current task's memory can be read here. For any other, user space completes the wait.
__noinline int lf_waits_for_futex(struct lf_unreported_wait* wait, struct lf_stack_top* top) {
  if (!wait || !top || !lf_looks_for(LF_FUTEX_CLASSES)) return 0;
  struct lf_system_call made;
  if (!lf_read_system_call(&made, lf_user_registers_of(top->task))) return 0;
  struct lf_futex_call* call = &wait->futex;
  *call = lf_futex_call_of(made.arguments);
  if (!lf_may_wait_for_lock(call)) return 0;
  const __u64 mm = call->space = (__u64)LF_OF_TASK(top->task, mm);
  if (!(call->operation & LF_FUTEX_PRIVATE)) lf_find_shared_futex(call, top);
  if (call->space != mm) wait->traits |= LF_IN_SHARED_MEMORY;
  if (call->timeout) wait->traits |= LF_HAS_TIMEOUT;
  wait->lock_class = LF_FUTEX_UNSURE;
  return 1;
}

// `words` is only room. On the stack, clang would offset it with an "or", which the verifier refuses.
__noinline int lf_classify_own_futex(struct lf_unreported_wait* wait, struct lf_futex_words* words) {
  if (!wait || !words || !lf_looks_for(LF_FUTEX_CLASSES)) return 0;
  bpf_probe_read_user(words->before, sizeof words->before, (void*)wait->futex.address - sizeof words->before);
  bpf_probe_read_user(&words->from_it, sizeof words->from_it + sizeof words->after,
                      (void*)wait->futex.address);
  lf_classify_futex(wait, words);
  return 0;
}

// Whether that number is from before the waiter's process began, as a copy of its parent. `holder` is the
// task that has the number now, or 0.
LF_INLINE int lf_is_from_before_fork(__u64 waiter, __u32 number, __u64 holder) {
  enum { PF_FORKNOEXEC = 0x40 };
  const __u64 leader = (__u64)LF_OF_TASK(waiter, group_leader);
  const __u32 first = lf_own_number(leader);
  if (!(LF_OF_TASK(leader, flags) & PF_FORKNOEXEC) || number == first) return 0;
  if (holder && LF_OF_TASK(holder, start_time) < LF_OF_TASK(leader, start_time)) return 1;
  // Numbers are given out in order, and wrap around.
  const struct pid_namespace* numbers = lf_pid_namespace_of(waiter, LF_OF_TASK(waiter, thread_pid, level));
  return number - first >= BPF_CORE_READ(numbers, idr.idr_next) - first;
}

// The task that a mutex names by that number, if it can let go. Else why nobody can, as LF_OWNER_HAS_EXITED
// or LF_OWNER_IS_IN_PARENT; or 0 if that cannot be told here.
__noinline __u64 lf_owner_of_futex(__u64 waiter, __u32 number, __u32 traits) {
  const __u64 task = lf_find_task(waiter, LF_OF_TASK(waiter, thread_pid, level), number);
  const struct mm_struct *ours = LF_OF_TASK(waiter, mm), *theirs = task ? LF_OF_TASK(task, mm) : 0;
  if (theirs == ours) return task;
  if (traits & LF_IN_SHARED_MEMORY) {
    // Processes that forked from one another share the open file of their program, as they do their mappings.
    const int is_related = BPF_CORE_READ(theirs, exe_file) == BPF_CORE_READ(ours, exe_file);
    return theirs && (is_related || (traits & LF_KERNEL_TRACKS_OWNER)) ? task : 0;
  }
  if (!lf_is_from_before_fork(waiter, number, task)) return LF_OWNER_HAS_EXITED;
  // The thread that forked goes on in the child, under another number, and may yet let go there.
  const __u64 leader = (__u64)LF_OF_TASK(waiter, group_leader);
  return leader != waiter && task == (__u64)LF_OF_TASK(leader, real_parent) ? 0 : LF_OWNER_IS_IN_PARENT;
}
