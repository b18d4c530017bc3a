// SPDX-License-Identifier: MIT OR GPL-2.0
// The loops in which the kernel spins for a lock, and what the lock's word is meanwhile.
#pragma once

#include "bpf/abi/lock_words.h"
#include "kallsyms/lock_functions.h"

struct lf_function {
  __u64 begin, size;
};

LF_INLINE int lf_returns_to(__u64 address, const volatile struct lf_function* function) {
  return address - 1 - function->begin < function->size;
}

enum lf_spin_function {
  LF_RWSEM_SPIN_ON_OWNER,
  LF_OSQ_LOCK,
  LF_MUTEX_SPIN_ON_OWNER,
  LF_READ_LOCK_SLOWPATH,
  LF_WRITE_LOCK_SLOWPATH,
  LF_SPIN_LOCK_SLOWPATH,
  LF_PV_SPIN_LOCK_SLOWPATH,
  LF_SPIN_FUNCTIONS
};

// All 0 if the kernel hides its addresses.
struct lf_spin_code {
  struct lf_function functions[LF_SPIN_FUNCTIONS];
  struct lf_function unlock_irq, unlock_irqrestore;
};

LF_INLINE enum lf_class lf_class_of_spin_function(int function) {
  if (function <= LF_OSQ_LOCK) return LF_RWSEM_WRITE;
  if (function == LF_MUTEX_SPIN_ON_OWNER) return LF_MUTEX;
  if (function == LF_READ_LOCK_SLOWPATH) return LF_RWLOCK_READ;
  return function == LF_WRITE_LOCK_SLOWPATH ? LF_RWLOCK_WRITE : LF_SPIN;
}

// A pointer this far below a lock may be to the struct that has it.
enum { LF_FURTHEST_LOCK_IN_OBJECT = 512 };

// Its bytes say that it is locked, that a first waiter is pending, and then which CPU is last in the queue.
LF_INLINE int lf_is_contended_spinlock(__u32 word) {
  enum { IS_HASHED = 2, PENDING = 0x100, TAIL_SHIFT = 16, TAIL_CPU_SHIFT = 18, MAX_CPUS = 8192 };
  const __u32 low = word & ((1 << TAIL_SHIFT) - 1) & ~(IS_HASHED | PENDING);
  return low == 1 && (word >> TAIL_SHIFT ? (word >> TAIL_CPU_SHIFT) - 1 < MAX_CPUS : (word & PENDING) != 0);
}

// The first of its waiters holds the spinlock in its upper half.
LF_INLINE int lf_is_contended_rwlock(__u64 words) {
  const __u32 counts = words, queue = words >> 32, writer = counts & LF_LOCKED_BYTE;
  return counts != 0 && (writer == 0 || writer == LF_LOCKED_BYTE) &&
         (queue == 1 || lf_is_contended_spinlock(queue));
}
