// SPDX-License-Identifier: MIT OR GPL-2.0
// flock, POSIX and OFD locks. An inode lists those that are held, and each of them the requests that it
// blocks.
#pragma once

#include "bpf/kernel/tasks.h"

#define LF_FILE_LOCK_AT(member)                                                  \
  (LF_HAS(file_lock_core, flc_blocker) ? LF_OFFSET(file_lock_core, flc_##member) \
                                       : LF_OFFSET(file_lock, fl_##member))

enum { LF_FL_POSIX = 1, LF_FL_FLOCK = 2, LF_FL_OFDLCK = 1024 };

LF_INLINE int lf_is_shared_file_lock(__u64 lock) {
  return (__u8)lf_half_word_at(lock + LF_FILE_LOCK_AT(type)) == 0;
}

// Only a POSIX lock is a process's. The others belong to an open file, and so to whoever has that.
LF_INLINE int lf_belongs_to_process(__u64 lock) {
  return (lf_half_word_at(lock + LF_FILE_LOCK_AT(flags)) & (LF_FL_POSIX | LF_FL_OFDLCK)) == LF_FL_POSIX;
}
