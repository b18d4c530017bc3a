// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait on a futex that is a lock in user space. bpf/abi/unreported.h tells those from the others.
#pragma once

#include "bpf/track/unreported/sleeper.h"

// A futex in a shared mapping goes by its file. The kernel has worked that out, in the futex_q on the stack.
__noinline int lf_find_shared_futex(struct lf_futex_call* call, struct lf_stack_top* top) {
  enum { MOST_TRIES = 12, IS_IN_FILE = 1, FLAGS = 3 };
  if (!call || !top) return 0;
  lf_read_stack_top(top);
  int index = -1;
  for (int tries = 0; tries < MOST_TRIES && (index = lf_find_self(top, index + 1)) >= 0; tries++) {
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
  struct pt_regs registers;
  if (LF_UNREADABLE(registers, lf_user_registers_of(top->task))) return 0;
  struct lf_futex_call* call = &wait->futex;
  *call = (struct lf_futex_call){LF_ARGUMENTS_IN(registers), 0, 0};
  if (!lf_may_wait_for_lock(call)) return 0;
  call->space = (__u64)LF_OF_TASK(top->task, mm);
  if (!(call->operation & LF_FUTEX_PRIVATE)) lf_find_shared_futex(call, top);
  wait->lock_class = LF_FUTEX_UNSURE;
  return 1;
}

// `words` is only room. On the stack, clang would offset it with an "or", which the verifier refuses.
__noinline int lf_judge_own_futex(struct lf_unreported_wait* wait, struct lf_futex_words* words) {
  if (!wait || !words || !lf_looks_for(LF_FUTEX_CLASSES)) return 0;
  bpf_probe_read_user(words->before, sizeof words->before, (void*)wait->futex.address - sizeof words->before);
  bpf_probe_read_user(&words->from_it, sizeof words->from_it, (void*)wait->futex.address);
  lf_judge_futex(wait, words);
  return 0;
}

LF_INLINE __u64 lf_owner_of_futex(__u64 waiter, __u32 tid) {
  return lf_find_task(waiter, LF_OF_TASK(waiter, thread_pid, level), tid);
}
