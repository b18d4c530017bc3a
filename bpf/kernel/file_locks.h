// SPDX-License-Identifier: MIT OR GPL-2.0
// flock, POSIX and OFD locks. An inode lists those that are held, and each of them the requests that it
// blocks.
#pragma once

#include "bpf/kernel/tasks.h"

#define LF_FILE_LOCK_AT(member)                                                  \
  (LF_HAS(file_lock_core, flc_blocker) ? LF_OFFSET(file_lock_core, flc_##member) \
                                       : LF_OFFSET(file_lock, fl_##member))

enum { LF_FL_POSIX = 1, LF_FL_FLOCK = 2, LF_FL_DELEG = 4, LF_FL_LEASE = 32, LF_FL_OFDLCK = 1024 };
enum { LF_NO_DESCRIPTOR = -1, LF_TOO_MANY_DESCRIPTORS = -2 };

// A request that has been woken blocks others too, but is not yet on its inode's list.
LF_INLINE int lf_is_granted(__u64 lock) {
  const __u64 link = lock + LF_FILE_LOCK_AT(list), next = lf_word_or_zero(0, link);
  return next != 0 && next != link;
}

LF_INLINE int lf_is_shared_file_lock(__u64 lock) {
  return (__u8)lf_half_word_at(lock + LF_FILE_LOCK_AT(type)) == 0;
}

// Only a POSIX lock is a process's. The others belong to an open file, and so to whoever has that.
LF_INLINE int lf_belongs_to_process(__u64 lock) {
  return (lf_half_word_at(lock + LF_FILE_LOCK_AT(flags)) & (LF_FL_POSIX | LF_FL_OFDLCK)) == LF_FL_POSIX;
}

// Among the 32 descriptors from `first` on.
__noinline int lf_find_among_files(__u64 descriptors, __u32 first, __u64 file) {
  enum { AT_ONCE = 4 };  // No more fit on the stack.
  __u64 files[AT_ONCE];
  for (__u32 part = 0; part < 32 / AT_ONCE; part++) {
    if (LF_UNREADABLE(files, descriptors + (first + part * AT_ONCE) * sizeof(__u64))) break;
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      if (files[i] == file) return first + part * AT_ONCE + i;
    }
  }
  return LF_NO_DESCRIPTOR;
}

// The descriptor by which a task can let go of a lock. For a POSIX lock, which goes with any, that is 0.
LF_INLINE int lf_descriptor_of_lock(__u64 task, __u64 lock) {
  enum { MAX_DESCRIPTORS = 1024 };
  const struct files_struct* files = LF_OF_TASK(task, files);
  if (!files) return LF_NO_DESCRIPTOR;
  if (lf_belongs_to_process(lock))
    return lf_word_at(lock + LF_FILE_LOCK_AT(owner)) == (__u64)files ? 0 : LF_NO_DESCRIPTOR;
  const struct fdtable* table = BPF_CORE_READ(files, fdt);
  const __u64 file = lf_word_at(lock + LF_FILE_LOCK_AT(file)), descriptors = (__u64)BPF_CORE_READ(table, fd);
  const __u32 count = BPF_CORE_READ(table, max_fds);
  for (__u32 first = 0; first < MAX_DESCRIPTORS && first < count; first += 32) {
    const int descriptor = lf_find_among_files(descriptors, first, file);
    if (descriptor >= 0) return descriptor;
  }
  return count > MAX_DESCRIPTORS ? LF_TOO_MANY_DESCRIPTORS : LF_NO_DESCRIPTOR;
}
