// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait for a flock, POSIX or OFD lock. All those of one file count as one lock.
#pragma once

#include "bpf/kernel/file_locks.h"
#include "bpf/track/unreported/sleeper.h"

// Each request has a queue of its own. It may be behind another request, so its blocker is followed to the
// end.
__noinline int lf_waits_for_file_lock(struct lf_unreported_wait* wait, __u64 head) {
  enum { LONGEST_QUEUE = 16 };
  if (!wait || !lf_looks_for(LF_FLOCK_CLASSES)) return 0;
  const __u64 request = head - LF_OFFSET(wait_queue_head, head) - LF_FILE_LOCK_AT(wait);
  const struct file* file = (void*)lf_word_or_zero(0, request + LF_FILE_LOCK_AT(file));
  __u64 blocker = lf_word_or_zero(0, request + LF_FILE_LOCK_AT(blocker));
  if (!lf_is_kernel_address(blocker) || !lf_is_kernel_address((__u64)file) ||
      !(lf_half_word_at(request + LF_FILE_LOCK_AT(flags)) & (LF_FL_POSIX | LF_FL_FLOCK)))
    return 0;
  wait->address = (__u64)BPF_CORE_READ(file, f_inode) + LF_OFFSET(inode, i_flctx);
  wait->lock_class = lf_is_shared_file_lock(request) ? LF_FLOCK_READ : LF_FLOCK_WRITE;
  for (int i = 0; i < LONGEST_QUEUE; i++) {
    wait->blocker = blocker;
    blocker = lf_word_or_zero(0, blocker + LF_FILE_LOCK_AT(blocker));
    if (blocker) continue;
    wait->owner = lf_half_word_at(wait->blocker + LF_FILE_LOCK_AT(pid));
    break;
  }
  return 1;
}

// The lock names a process. If that has several threads, only the release tells which of them matters.
LF_INLINE __u64 lf_owner_of_file_lock(__u64 waiter, __u32 pid) {
  const __u64 task = lf_find_task(waiter, 0, pid);
  return task && LF_OF_TASK(task, signal, nr_threads) == 1 ? task : 0;
}
