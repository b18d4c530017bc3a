// SPDX-License-Identifier: MIT OR GPL-2.0
// Finds the wait of a task that sleeps, if it is for a lock that the kernel does not report. Each kind has a
// file here.
#pragma once

#include "bpf/track/unreported/flock.h"
#include "bpf/track/unreported/folio.h"
#include "bpf/track/unreported/futex.h"
#include "bpf/track/unreported/percpu_writer.h"
#include "bpf/track/unreported/socket.h"
#include "bpf/track/unreported/vma.h"

// `syscall` means something only for a task that a signal can wake.
LF_INLINE int lf_may_be_unreported_wait(__u32 state, __u64 syscall) {
  if (!(state & LF_TASK_INTERRUPTIBLE))
    return (state & (LF_TASK_UNINTERRUPTIBLE | LF_TASK_NOLOAD)) == LF_TASK_UNINTERRUPTIBLE;
  return syscall == LF_SYS_FUTEX || syscall == LF_SYS_FLOCK || syscall == LF_SYS_FCNTL ||
         lf_can_break_lease(syscall);
}

// Returns 1 if the word at `index` is part of an entry that is in a queue, whatever that is for.
__noinline int lf_classify_queue_entry(struct lf_unreported_wait* wait, const struct lf_stack_top* top,
                                       __u32 index, int is_interruptible) {
  if (!wait || !top) return 0;
  const __u64 function = top->words[lf_within(index + 1, LF_TOP_WORDS)];
  if (!function || (function != lf_wait_functions.wake_page_function &&
                    function != lf_wait_functions.autoremove_wake_function))
    return 0;
  const __u64 entry = lf_address_of_word(top, index) - LF_OFFSET(wait_queue_entry, private),
              next = lf_next_in_queue(entry);
  if (!next) return 0;
  if (function == lf_wait_functions.wake_page_function) {
    lf_waits_for_folio(wait, entry);
  } else {
    is_interruptible ? lf_waits_for_file_lock(wait, next) : lf_waits_for_socket(wait, next);
  }
  return 1;
}

// The caller sets the task and the start of `top`. It leaves the class 0 if there is no such wait.
__noinline int lf_find_unreported_wait(struct lf_unreported_wait* wait, struct lf_stack_top* top,
                                       __u32 state) {
  enum { MAX_TRIES = 12 };
  if (!wait || !top) return 0;
  *wait = (struct lf_unreported_wait){};
  const int is_interruptible = (state & LF_TASK_INTERRUPTIBLE) != 0;
  if (is_interruptible && lf_is_in_32_bit_syscall(top->task)) return 0;
  if (is_interruptible && lf_syscall_of(top->task) == LF_SYS_FUTEX) return lf_waits_for_futex(wait, top);
  if (!is_interruptible && lf_waits_for_vma(wait, top->task)) return 0;
  if (!lf_looks_for(LF_BIT(LF_FOLIO) | LF_BIT(LF_SOCKET) | LF_FLOCK_CLASSES | LF_BIT(LF_PERCPU_WRITE)))
    return 0;

  lf_read_stack_top(top);
  int index = -1;
  for (int tries = 0; tries < MAX_TRIES && (index = lf_find_self(top, index + 1)) >= 0; tries++) {
    if (lf_classify_queue_entry(wait, top, index, is_interruptible)) break;
  }
  if (wait->lock_class != LF_NO_CLASS) return 0;
  return is_interruptible ? lf_waits_for_lock_on_server(wait, top->task)
                          : lf_waits_for_percpu_readers(wait, top);
}

// For a pass over all tasks, of which only one runs at a time.
LF_INLINE void lf_find_old_unreported_wait(struct lf_unreported_wait* wait, __u64 task) {
  static struct lf_stack_top top;
  const __u32 state = LF_OF_TASK(task, __state);
  wait->lock_class = LF_NO_CLASS;
  if (!lf_watches.unreported_classes || !lf_may_be_unreported_wait(state, lf_syscall_of(task))) return;
  top.task = task;
  top.start = lf_saved_stack_pointer(task);
  lf_find_unreported_wait(wait, &top, state);
}
