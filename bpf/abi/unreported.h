// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait that the kernel does not report, and how to tell a futex that is a lock from one that is not.
#pragma once

#include "arch/addresses.h"
#include "bpf/abi/spins.h"

// The functions by which such waits are recognised. All are 0 if the kernel hides its addresses.
struct lf_wait_functions {
  __u64 wake_page_function, autoremove_wake_function;  // Of the entries that sleepers put in wait queues.
  struct lf_function percpu_down_write, percpu_down_read;
  struct lf_spin_code spins;
  __u64 cleanup_net;
};

struct lf_futex_call {
  __u64 address;
  __u32 operation, value;
  __u64 timeout;  // The address of one, or 0.
  // With an address, these two name a word alike in every process that has it mapped.
  __u64 space, bias;
};

LF_INLINE struct lf_futex_call lf_futex_call_of(const __u64* arguments) {
  const struct lf_futex_call call = {
      arguments[0], (__u32)arguments[1], (__u32)arguments[2], arguments[3], 0, 0};
  return call;
}

enum lf_wait_trait {
  LF_HAS_TIMEOUT = 1,
  LF_IN_SHARED_MEMORY = 2,
  LF_KERNEL_TRACKS_OWNER = 4,  // A robust or PI mutex, which the kernel frees if its owner exits.
  LF_ON_SERVER = 8,            // A file lock that a file server keeps.
};

struct lf_unreported_wait {
  __u64 address;       // Of the lock, or for a futex its key. 0 for a futex whose words have yet to be read.
  __u32 lock_class;    // 0 if there is no such wait.
  __u32 owner;         // For a futex, in the waiter's PID namespace; for a file lock, in the first. Or 0.
  __u64 traits;        // Some of lf_wait_trait.
  __u64 blocker;       // The file lock that is in the way, or in a long queue a request on the way to it.
  __u64 range;         // A hash of the bytes that a POSIX or OFD lock is wanted for. Else 0.
  __u64 user_address;  // Of the lock that the futex is a word of.
  struct lf_futex_call futex;
};

// In place of a task, for a mutex that nobody can let go of.
enum { LF_OWNER_HAS_EXITED = 1, LF_OWNER_IS_IN_PARENT };

// A task that gave up on a lock and asks again within this time is still in the same wait.
enum { LF_LONGEST_PAUSE_NS = 50 * 1000 * 1000 };

enum {
  LF_FUTEX_WAIT = 0,
  LF_FUTEX_LOCK_PI = 6,
  LF_FUTEX_WAIT_BITSET = 9,
  LF_FUTEX_LOCK_PI2 = 13,
  LF_FUTEX_COMMAND = 0x7f,
  LF_FUTEX_PRIVATE = 0x80,
  LF_FUTEX_CLOCK_REALTIME = 0x100,
  LF_FUTEX_TID = 0x3fffffff,
  LF_FUTEX_CONTENDED = 2,  // In glibc's and Rust's mutexes, and most others.
};
#define LF_FUTEX_WAITERS 0x80000000U

// The start of glibc's pthread_mutex_t, which is part of its ABI.
struct lf_pthread_mutex {
  __u32 lock, count, owner, users, kind, spins;
};
enum {
  LF_PTHREAD_MUTEX_SIZE = 40,
  LF_PTHREAD_ROBUST = 16,
  LF_PTHREAD_SHARED = 128,
  LF_PTHREAD_PLAIN_KINDS = 0x383
};

// The words of glibc's pthread_rwlock_t. Its waiters sleep on the third or the fourth.
struct lf_pthread_rwlock {
  __u32 readers, writers, write_phase, writers_futex, padding[2], writer, is_shared;
};

// Either part is zeros if it could not be read.
struct lf_futex_words {
  __u32 before[3];
  struct lf_pthread_mutex from_it;
  __u32 after[4];  // A mutex's links, which only a robust one uses.
};

// It lies in the hole at the start of the kernel's half, so that it passes for an address and is no lock's.
LF_INLINE __u64 lf_futex_key(__u64 space, __u64 address) {
  const __u64 mixed = (space * 0x9e3779b97f4a7c15ULL ^ address) * 0xd6e8feb86659fd93ULL;
  return LF_LOWEST_KERNEL_ADDRESS | mixed >> 15 << 3;
}

LF_INLINE int lf_is_pi_futex(const struct lf_futex_call* call) {
  const __u32 command = call->operation & LF_FUTEX_COMMAND;
  return command == LF_FUTEX_LOCK_PI || command == LF_FUTEX_LOCK_PI2;
}

// Ranges of one file can have different holders, so each counts as a lock of its own. 0 for other waits.
LF_INLINE __u64 lf_range_key(__u64 address, __u64 range) { return range ? lf_futex_key(address, range) : 0; }

// The call with which Rust's locks and its Condvar wait. glibc adds a timeout or FUTEX_CLOCK_REALTIME.
LF_INLINE int lf_is_like_rusts(const struct lf_futex_call* call) {
  return call->operation == (LF_FUTEX_WAIT_BITSET | LF_FUTEX_PRIVATE) && call->timeout == 0;
}

// pthread_once() waits for 1, plus 4 for each fork among the process's ancestors. The C++ runtime waits for
// a static's initializer with the second value.
LF_INLINE int lf_is_like_once(const struct lf_futex_call* call) {
  return (call->operation & LF_FUTEX_COMMAND) == LF_FUTEX_WAIT && call->timeout == 0 &&
         ((call->value & ~0x1cU) == 1 || call->value == 0x10100);
}

// Where glibc's rwlock prefers writers, a reader that finds one queued waits on the count of readers.
LF_INLINE int lf_is_like_late_reader(const struct lf_futex_call* call) {
  enum { FLAGS = 7, WRITER_AND_READER_WAIT = 6, READER = 8, MAX_READERS = 1 << 16 };
  return (call->operation & LF_FUTEX_COMMAND) == LF_FUTEX_WAIT_BITSET && call->address % 8 == 0 &&
         (call->value & FLAGS) == WRITER_AND_READER_WAIT && call->value - READER < READER * MAX_READERS;
}

// Nearly all that idle on a condition variable, a semaphore or a join fail this.
LF_INLINE int lf_may_wait_for_lock(const struct lf_futex_call* call) {
  const __u32 command = call->operation & LF_FUTEX_COMMAND, value = call->value;
  if (command != LF_FUTEX_WAIT && command != LF_FUTEX_WAIT_BITSET) return lf_is_pi_futex(call);
  // A robust mutex has its owner beside that bit. std::future has the bit alone.
  return value == LF_FUTEX_CONTENDED || value == 3 ||
         (value != LF_FUTEX_WAITERS && (value >> 22 & 0x2ff) == LF_FUTEX_WAITERS >> 22) ||
         lf_is_like_rusts(call) || lf_is_like_once(call) || lf_is_like_late_reader(call);
}

// The state of Rust's RwLock: 30 bits that count readers or are all set for a writer, and then one bit each
// for readers and for writers that wait. Readers sleep on it, and writers on the next word.
LF_INLINE int lf_is_like_rusts_rwlock(const struct lf_futex_call* call, __u32 word_before) {
  enum { HOLDERS = (1 << 30) - 1, MAX_READERS = 1 << 16 };
  const __u32 holders = word_before & HOLDERS, flags = call->value >> 30;
  return lf_is_like_rusts(call) && (flags == 3 || (flags == 1 && (call->value & HOLDERS) == HOLDERS) ||
                                    (word_before >> 31 && (holders == HOLDERS || holders - 1 < MAX_READERS)));
}

LF_INLINE int lf_is_late_reader(const struct lf_futex_call* call, const struct lf_futex_words* words) {
  struct lf_pthread_rwlock lock;
  __builtin_memcpy(&lock, (const char*)words + sizeof words->before, sizeof lock);
  return lf_is_like_late_reader(call) && (lock.padding[0] | lock.padding[1] | lock.writer) == 0 &&
         lock.write_phase <= 2 && (lock.writers_futex & 1) && lock.writers_futex <= 3 && lock.is_shared <= 1;
}

// pthread_mutex_timedlock() makes the same call as many a condition variable, so more has to fit for it.
LF_INLINE int lf_is_plain_mutex(const struct lf_futex_call* call, const struct lf_futex_words* words) {
  const struct lf_pthread_mutex* mutex = &words->from_it;
  const int is_timed = call->timeout != 0 && (mutex->count == 0 || (mutex->kind & 3) == 1) &&
                       (words->after[0] | words->after[1] | words->after[2] | words->after[3]) == 0;
  return ((call->operation & LF_FUTEX_COMMAND) == LF_FUTEX_WAIT || is_timed) &&
         call->value == LF_FUTEX_CONTENDED && call->address % 8 == 0 && mutex->owner - 1 < 1U << 22 &&
         mutex->users - 1 < 1U << 22 && (mutex->kind & ~LF_PTHREAD_PLAIN_KINDS) == 0;
}

// musl's plain mutex has EBUSY in place of an owner, after a word for its type.
LF_INLINE int lf_is_musl_mutex(const struct lf_futex_call* call, const struct lf_futex_words* words) {
  enum { BUSY = 16 };
  return (call->operation & LF_FUTEX_COMMAND) == LF_FUTEX_WAIT && call->value == (LF_FUTEX_WAITERS | BUSY) &&
         call->address % 8 == sizeof(__u32) && (words->before[2] & ~LF_PTHREAD_SHARED) == 0;
}

LF_INLINE int lf_is_rwlock_wait(struct lf_unreported_wait* wait, const struct lf_futex_words* words) {
  enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READER = 8 };
  const int is_behind_writer = wait->futex.address % 8 != 0;
  struct lf_pthread_rwlock copy;
  const struct lf_pthread_rwlock* lock = &copy;
  __builtin_memcpy(&copy, (const char*)words + (is_behind_writer ? 0 : sizeof(__u32)), sizeof copy);
  if ((wait->futex.operation & LF_FUTEX_COMMAND) != LF_FUTEX_WAIT_BITSET || wait->futex.value > 3 ||
      lock->padding[0] != 0 || lock->padding[1] != 0 || lock->is_shared > 1 || lock->writers_futex > 3 ||
      lock->write_phase > 3 || !(lock->readers & WRITE_LOCKED))
    return 0;
  const int reads = !is_behind_writer && wait->futex.value == 3;
  if (is_behind_writer ? wait->futex.value != 3
                       : lock->readers < READER || (int)(lock->readers & WRITE_PHASE) != reads)
    return 0;
  wait->lock_class = reads ? LF_FUTEX_READ : LF_FUTEX_WRITE;
  wait->user_address -= is_behind_writer ? 12 : 8;
  wait->owner = lock->writer;
  return 1;
}

// Completes a wait on a futex, or clears its class.
LF_INLINE void lf_classify_futex(struct lf_unreported_wait* wait, const struct lf_futex_words* words) {
  const struct lf_futex_call* call = &wait->futex;
  const struct lf_pthread_mutex* mutex = &words->from_it;
  wait->lock_class = LF_FUTEX_WRITE;
  wait->user_address = call->address;
  if (lf_is_pi_futex(call) || ((call->value & LF_FUTEX_WAITERS) && (mutex->kind & LF_PTHREAD_ROBUST) &&
                               !lf_is_like_rusts(call) && call->address % 8 == 0)) {
    wait->owner = mutex->lock & LF_FUTEX_TID;
    wait->traits |= LF_KERNEL_TRACKS_OWNER;
  } else if (lf_is_plain_mutex(call, words)) {
    wait->owner = mutex->owner;
  } else if (lf_is_musl_mutex(call, words)) {
    wait->user_address -= sizeof(__u32);
  } else if (lf_is_late_reader(call, words)) {
    wait->lock_class = LF_FUTEX_READ;
  } else if (lf_is_like_rusts_rwlock(call, words->before[2])) {
    wait->lock_class = LF_FUTEX_UNSURE;
    if (call->value >> 30 == 0) wait->user_address -= sizeof(__u32);
  } else if (!lf_is_rwlock_wait(wait, words)) {
    const int is_like_rusts_once = lf_is_like_rusts(call) && call->value - 4 < 4;
    wait->lock_class = call->value == LF_FUTEX_CONTENDED || lf_is_like_once(call) || is_like_rusts_once
                           ? LF_FUTEX_UNSURE
                           : LF_NO_CLASS;
  }
  wait->address = lf_futex_key(call->space, wait->user_address + call->bias);
}
