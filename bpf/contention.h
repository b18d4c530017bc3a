// SPDX-License-Identifier: MIT OR GPL-2.0
// What the lock:contention_begin tracepoint's flags mean, and the set of locks that have waiters.
#pragma once

#include "bpf/lock_state.h"
#include "bpf/wait_flags.h"

// The classes that a wait may be for. PREEMPT_RT reports several alike.
LF_INLINE __u32 lf_classes_waited_for(__u32 flags) {
  if (flags & LF_WAIT_MUTEX) return LF_BIT(LF_MUTEX);
  const int reads = (flags & LF_WAIT_READS) != 0;
  if (!reads && !(flags & LF_WAIT_WRITES)) {
    if (!(flags & LF_WAIT_RT)) return flags & LF_WAIT_SPINS ? LF_BIT(LF_SPIN) : LF_BIT(LF_SEMAPHORE);
    return LF_BIT(LF_RT_MUTEX) | (LF_IS_REALTIME ? LF_BIT(LF_MUTEX) | LF_BIT(LF_RT_SPIN) : 0);
  }
  if (flags & LF_WAIT_PERCPU) return reads ? LF_BIT(LF_PERCPU_READ) : LF_BIT(LF_PERCPU_WRITE);
  if (flags & LF_WAIT_SPINS) return reads ? LF_BIT(LF_RWLOCK_READ) : LF_BIT(LF_RWLOCK_WRITE);
  const __u32 on_realtime = reads ? LF_BIT(LF_RT_RWLOCK_READ) : LF_BIT(LF_RT_RWLOCK_WRITE);
  return (reads ? LF_BIT(LF_RWSEM_READ) : LF_BIT(LF_RWSEM_WRITE)) | (flags & LF_WAIT_RT ? on_realtime : 0);
}

// The class by which to read the owner of a lock that is waited for so, if it has one.
LF_INLINE __u32 lf_owner_class(__u32 classes_waited_for) {
  if (classes_waited_for & LF_BIT(LF_RT_MUTEX)) return LF_RT_MUTEX;
  if (classes_waited_for & LF_BIT(LF_MUTEX)) return LF_MUTEX;
  return classes_waited_for & LF_RWSEM_CLASSES ? LF_RWSEM_WRITE : LF_NO_CLASS;
}

// An entry of lf_shared.contended is one word, so that one compare-and-swap changes it: a count of
// waiters, then the key without its spare bits. A lock with more waiters takes several entries.
enum { LF_WAITER_BITS = 8, LF_MOST_WAITERS = (1 << LF_WAITER_BITS) - 1 };
_Static_assert(LF_MUTEX < 8 && LF_RT_MUTEX < 8 && LF_RWSEM_WRITE < 8,
               "a class fits in an address's low bits");

LF_INLINE __u64 lf_contended_entry(__u32 owner_class, __u64 lock) {
  return (lock | owner_class) << LF_WAITER_BITS;
}

LF_INLINE __u64 lf_contended_key(__u64 entry) {
  entry >>= LF_WAITER_BITS;
  return (entry & ~7ULL) | (entry & 7) << 56;
}
