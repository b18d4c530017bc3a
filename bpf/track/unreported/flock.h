// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait for a flock, a POSIX or OFD lock, or the end of a lease.
#pragma once

#include "bpf/kernel/file_locks.h"
#include "bpf/track/unreported/sleeper.h"

LF_INLINE __u64 lf_file_locks_of(const struct file* file) {
  return (__u64)BPF_CORE_READ(file, f_inode) + LF_OFFSET(inode, i_flctx);
}

// Each request has a queue of its own. It may be behind another request, so its blocker is followed to the
// end.
__noinline int lf_waits_for_file_lock(struct lf_unreported_wait* wait, __u64 head) {
  enum { LONGEST_QUEUE = 16, FLAG_BITS = 16 };
  if (!wait || !lf_looks_for(LF_FLOCK_CLASSES)) return 0;
  const __u64 request = head - LF_OFFSET(wait_queue_head, head) - LF_FILE_LOCK_AT(wait);
  const __u32 flags = lf_half_word_at(request + LF_FILE_LOCK_AT(flags));
  __u64 blocker = lf_word_or_zero(0, request + LF_FILE_LOCK_AT(blocker));
  if (!lf_is_kernel_address(blocker) || !(flags & (LF_FL_POSIX | LF_FL_FLOCK | LF_FL_LEASE | LF_FL_DELEG)))
    return 0;
  // Any other queue's neighbours in memory can pass for those two, as a FUSE request's do.
  const __u64 member = request + LF_FILE_LOCK_AT(blocked_member), next = lf_word_or_zero(0, member);
  if (flags >> FLAG_BITS != 0 || next == member ||
      lf_word_or_zero(0, next + LF_OFFSET(list_head, prev)) != member)
    return 0;
  for (int i = 0; i < LONGEST_QUEUE && blocker; i++) {
    wait->blocker = blocker;
    blocker = lf_word_or_zero(0, blocker + LF_FILE_LOCK_AT(blocker));
  }
  // Whoever breaks a lease has yet to open the file.
  const int has_file = (flags & (LF_FL_POSIX | LF_FL_FLOCK)) != 0;
  const __u64 file = lf_word_or_zero(0, (has_file ? request : wait->blocker) + LF_FILE_LOCK_AT(file));
  if (!lf_is_kernel_address(lf_word_or_zero(0, lf_file_locks_of((void*)file)))) return 0;
  wait->address = lf_file_locks_of((void*)file);
  wait->lock_class = lf_is_shared_file_lock(request) ? LF_FLOCK_READ : LF_FLOCK_WRITE;
  if (lf_is_granted(wait->blocker)) wait->owner = lf_half_word_at(wait->blocker + LF_FILE_LOCK_AT(pid));
  const struct file_lock* bytes = (void*)request;
  if (flags & LF_FL_POSIX)
    wait->range =
        (BPF_CORE_READ(bytes, fl_start) * 0x9e3779b97f4a7c15ULL ^ BPF_CORE_READ(bytes, fl_end)) << 1 | 1;
  return 1;
}

// For a task that sleeps in flock() or fcntl(), in no queue of this machine's. NFS asks its server again and
// again. A FUSE server is a task here, and such a wait is followed to it instead.
__noinline int lf_waits_for_lock_on_server(struct lf_unreported_wait* wait, __u64 task) {
  enum { SHARED = 1, SET_AND_WAIT = 7, SET_OFD_AND_WAIT = 38, FUSE = 0x65735546 };
  if (!wait || !lf_looks_for(LF_FLOCK_CLASSES)) return 0;
  const struct lf_activity call = lf_operation_of(task);
  const __u32 command = lf_syscall_argument(task, &call, 1);
  if (call.syscall != LF_SYS_FLOCK &&
      (call.syscall != LF_SYS_FCNTL || (command != SET_AND_WAIT && command != SET_OFD_AND_WAIT)))
    return 0;
  const struct file* file = lf_file_of(task, lf_syscall_argument(task, &call, 0));
  if (!file || !BPF_CORE_READ(file, f_op, flock) || BPF_CORE_READ(file, f_inode, i_sb, s_magic) == FUSE)
    return 0;
  wait->address = lf_file_locks_of(file);
  wait->lock_class = call.syscall == LF_SYS_FLOCK && command == SHARED ? LF_FLOCK_READ : LF_FLOCK_WRITE;
  wait->traits = LF_ON_SERVER;
  return 1;
}
