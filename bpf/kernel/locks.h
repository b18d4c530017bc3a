// SPDX-License-Identifier: MIT OR GPL-2.0
// What a lock's own words say: who owns it, how many hold it, and whether anyone waits.
#pragma once

#include "bpf/abi/lock_words.h"
#include "bpf/abi/tracking.h"
#include "bpf/kernel/types.h"

#define LF_IS_REALTIME LF_HAS(mutex___rt, rtmutex)

#define LF_RWSEM_CLASSES (LF_BIT(LF_RWSEM_READ) | LF_BIT(LF_RWSEM_WRITE) | LF_MMAP_CLASSES)
#define LF_RWBASE_CLASSES (LF_RWSEM_CLASSES | LF_BIT(LF_RT_RWLOCK_READ) | LF_BIT(LF_RT_RWLOCK_WRITE))

LF_INLINE __u32 lf_any_bit(__u64 word, __u64 bits) {
  if (word == LF_NO_ANSWER) return LF_UNKNOWN;
  return (word & bits) != 0 ? LF_TRUE : LF_FALSE;
}

LF_INLINE __u32 lf_or(__u32 a, __u32 b) { return a > b ? a : b; }

// The task that holds a lock of an owned class: 0 if none does, or LF_NO_ANSWER.
LF_INLINE __u64 lf_owner(__u32 lock_class, __u64 lock) {
  __u64 owner;
  if (LF_IS_REALTIME && LF_IS(lock_class, LF_RWBASE_CLASSES)) {
    // A writer owns the inner rt-mutex while it still waits for readers.
    const __u64 readers = lf_half_word_at(lock + LF_OFFSET(rwbase_rt, readers));
    if (readers != LF_RWBASE_WRITER) return readers == LF_NO_ANSWER ? readers : 0;
    owner = lf_word_at(lock + LF_OFFSET(rwbase_rt, rtmutex.owner));
  } else if (LF_IS_REALTIME || lock_class == LF_RT_MUTEX) {
    owner = lf_word_at(lock + LF_OFFSET(rt_mutex_base, owner));
  } else if (lock_class == LF_MUTEX) {
    owner = lf_word_at(lock + LF_OFFSET(mutex, owner));
    if (owner != LF_NO_ANSWER && (owner & LF_MUTEX_PICKUP)) return 0;
  } else {
    // After a reader, the owner word is only a stale hint.
    const __u64 count = lf_word_at(lock + LF_OFFSET(rw_semaphore, count));
    if (!(count & LF_RWSEM_WRITER)) return 0;
    owner = lf_word_at(lock + LF_OFFSET(rw_semaphore, owner));
    if (owner != LF_NO_ANSWER && (owner & LF_RWSEM_READER_OWNED)) return 0;
  }
  return owner == LF_NO_ANSWER ? owner : owner & ~(__u64)LF_OWNER_FLAGS;
}

// For self-counting classes: at most this many hold it, or LF_NO_ANSWER.
LF_INLINE __u64 lf_holders(__u32 lock_class, __u64 lock) {
  if (lock_class == LF_PERCPU_WRITE) return lf_half_word_at(lock + LF_OFFSET(percpu_rw_semaphore, block));
  if (LF_IS(lock_class, LF_CPU_CLASSES)) {
    const __u64 word = lf_half_word_at(lock);
    if (word == LF_NO_ANSWER) return word;
    return lock_class == LF_RWLOCK_READ ? word >> LF_RWLOCK_READER_SHIFT : (word & LF_LOCKED_BYTE) != 0;
  }
  if (LF_IS_REALTIME) {
    const __u64 readers = lf_half_word_at(lock + LF_OFFSET(rwbase_rt, readers));
    return readers == LF_NO_ANSWER ? readers : readers & LF_RWBASE_READERS;
  }
  const __u64 count = lf_word_at(lock + LF_OFFSET(rw_semaphore, count));
  return count == LF_NO_ANSWER ? count : count >> LF_RWSEM_READER_SHIFT;
}

LF_INLINE __u32 lf_list_has_entries(__u64 head) {
  const __u64 next = lf_word_at(head);
  return next == LF_NO_ANSWER ? LF_UNKNOWN : lf_any_bit(next ^ head, ~0ULL);
}

// One more than the CPU of a mutex's or an rwsem's last spinner, or 0. PREEMPT_RT has no such queue.
#define LF_LAST_SPINNER(type, lock) (LF_HAS(type, osq) ? lf_half_word_at((lock) + LF_OFFSET(type, osq)) : 0)

// Whether another task waits, spinning or asleep, for a lock that is held in this class.
LF_INLINE __u32 lf_has_waiters(__u32 lock_class, __u64 lock) {
  if (lock_class == LF_SPIN) return lf_any_bit(lf_half_word_at(lock), ~(__u64)LF_LOCKED_BYTE);
  if (LF_IS(lock_class, LF_CPU_CLASSES)) {
    // An rwlock's waiters queue on a spinlock in its upper half.
    return lf_any_bit(lf_word_at(lock), ~0ULL << 32 | LF_RWLOCK_WRITER_WAITS);
  }
  if (lock_class == LF_SEMAPHORE) {
    if (LF_HAS(semaphore, wait_list)) return lf_list_has_entries(lock + LF_OFFSET(semaphore, wait_list));
    return lf_any_bit(lf_word_at(lock + LF_OFFSET(semaphore___7, first_waiter)), ~0ULL);
  }
  if (lock_class == LF_PERCPU_READ) return lf_any_bit(lf_holders(LF_PERCPU_WRITE, lock), ~0ULL);
  if (lock_class == LF_PERCPU_WRITE)
    return lf_list_has_entries(lock + LF_OFFSET(percpu_rw_semaphore, waiters.head));
  if (LF_IS_REALTIME && LF_IS(lock_class, LF_RWBASE_CLASSES)) {
    // Readers block whoever owns the inner rt-mutex.
    const __u64 owner = lf_word_at(lock + LF_OFFSET(rwbase_rt, rtmutex.owner));
    return lf_any_bit(owner, LF_IS(lock_class, LF_OWNED_CLASSES) ? LF_RT_WAITERS : ~0ULL);
  }
  if (LF_IS_REALTIME || lock_class == LF_RT_MUTEX) {
    return lf_any_bit(lf_word_at(lock + LF_OFFSET(rt_mutex_base, owner)), LF_RT_WAITERS);
  }
  if (lock_class == LF_MUTEX) {
    return lf_or(lf_any_bit(lf_word_at(lock + LF_OFFSET(mutex, owner)), LF_MUTEX_WAITERS),
                 lf_any_bit(LF_LAST_SPINNER(mutex, lock), ~0ULL));
  }
  return lf_or(lf_any_bit(lf_word_at(lock + LF_OFFSET(rw_semaphore, count)), LF_RWSEM_WAITERS),
               lf_any_bit(LF_LAST_SPINNER(rw_semaphore, lock), ~0ULL));
}

// Whether that task is among the latest to have queued for an rwsem. Not on PREEMPT_RT.
LF_INLINE int lf_has_just_queued(__u64 rwsem, __u64 task) {
  enum { LATEST = 8 };
  // Where first_waiter has replaced wait_list, as in 7.3, the lock points into the ring and is no part of it.
  const __u64 head = LF_HAS(rw_semaphore, wait_list) ? rwsem + LF_OFFSET(rw_semaphore, wait_list) : 0;
  __u64 node = head;
  if (LF_HAS(rw_semaphore___7, first_waiter))
    node = lf_word_at(rwsem + LF_OFFSET(rw_semaphore___7, first_waiter)) + LF_OFFSET(rwsem_waiter, list);
  for (int i = 0; i < LATEST; i++) {
    node = lf_word_at(node + LF_OFFSET(list_head, prev));
    if (node == head || node == LF_NO_ANSWER) return 0;
    if (lf_word_at(node - LF_OFFSET(rwsem_waiter, list) + LF_OFFSET(rwsem_waiter, task)) == task) return 1;
  }
  return 0;
}

// At lock:contended_release, which on PREEMPT_RT comes before a reader has been counted out.
LF_INLINE __u64 lf_readers_left_at_release(__u64 rwsem) {
  const __u64 readers = lf_holders(LF_RWSEM_READ, rwsem);
  return LF_IS_REALTIME && readers != 0 ? readers - 1 : readers;
}

// On PREEMPT_RT, the rwsem or rwlock that an rt-mutex would be inside of.
LF_INLINE __u64 lf_rwbase_around(__u64 rt_mutex) { return rt_mutex - LF_OFFSET(rwbase_rt, rtmutex); }

// Whether its first word is that of one with a writer, or with no writer yet and few readers.
LF_INLINE int lf_has_rwbase_bias(__u64 rwbase) {
  const __u64 readers = lf_half_word_at(rwbase + LF_OFFSET(rwbase_rt, readers));
  return readers == LF_RWBASE_WRITER || readers - LF_RWBASE_READER_BIAS < 64;
}

// The classes that a wait with these flags of lock:contention_begin may be for. PREEMPT_RT reports several
// alike.
LF_INLINE __u32 lf_classes_waited_for(__u32 flags) {
  if (flags >> LF_WAIT_CLASS_SHIFT) return LF_BIT((flags >> LF_WAIT_CLASS_SHIFT) % 32);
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

// The class that stands for a lock that is waited for in those, and by which to read its owner if it has one.
LF_INLINE __u32 lf_exclusive_class(__u32 classes) {
  if (classes & LF_UNREPORTED_CLASSES) {
    if (classes & LF_FUTEX_CLASSES) return LF_FUTEX_WRITE;
    if (classes & LF_FLOCK_CLASSES) return LF_FLOCK_WRITE;
    if (classes & LF_BIT(LF_GRACE_PERIOD)) return LF_GRACE_PERIOD;
    return classes & LF_BIT(LF_VMA) ? LF_VMA : classes & LF_BIT(LF_SOCKET) ? LF_SOCKET : LF_FOLIO;
  }
  if (classes & LF_BIT(LF_RT_MUTEX)) return LF_RT_MUTEX;
  if (classes & LF_BIT(LF_MUTEX)) return LF_MUTEX;
  if (classes & LF_RWSEM_CLASSES) return LF_RWSEM_WRITE;
  if (classes & (LF_BIT(LF_PERCPU_READ) | LF_BIT(LF_PERCPU_WRITE))) return LF_PERCPU_WRITE;
  if (classes & LF_BIT(LF_SEMAPHORE)) return LF_SEMAPHORE;
  return classes & LF_BIT(LF_SPIN) ? LF_SPIN : LF_RWLOCK_WRITE;
}
