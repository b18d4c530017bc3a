// SPDX-License-Identifier: MIT OR GPL-2.0
// The bits in the kernel's locks, which BTF does not give.
#pragma once

enum {
  LF_MUTEX_WAITERS = 1,
  LF_MUTEX_PICKUP = 4,  // Handed to a waiter that has not run yet.
  LF_OWNER_FLAGS = 7,
  LF_RT_WAITERS = 1,
  LF_RWSEM_WRITER = 1,
  LF_RWSEM_WAITERS = 2,
  LF_RWSEM_READER_SHIFT = 8,
  LF_RWSEM_READER_OWNED = 1,
  LF_RWBASE_WRITER = 1 << 30,
  LF_RWBASE_READERS = LF_RWBASE_WRITER - 1,
  LF_LOCKED_BYTE = 0xff,
  LF_RWLOCK_WRITER_WAITS = 0x100,
  LF_RWLOCK_READER_SHIFT = 9,
};

// Added to the count of readers for as long as no writer wants the lock.
#define LF_RWBASE_READER_BIAS 0x80000000U
