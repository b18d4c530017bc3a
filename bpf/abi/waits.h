// SPDX-License-Identifier: MIT OR GPL-2.0
// The table of waits, and the table of the locks that they are for. track/wait_updates.h says who writes
// them.
#pragma once

#include "bpf/abi/unreported.h"

// The flags of lock:contention_begin.
enum {
  LF_WAIT_SPINS = 1,
  LF_WAIT_READS = 2,
  LF_WAIT_WRITES = 4,
  LF_WAIT_RT = 8,
  LF_WAIT_PERCPU = 16,
  LF_WAIT_MUTEX = 32,
  LF_WAIT_CLASS_SHIFT = 8,  // Ours: above the kernel's flags, the class of a wait that it does not report.
};

enum {
  LF_WAYS = 8,  // Both tables are made of sets of this many entries, and a key has one set.
  LF_WAIT_SETS = 4096,
  LF_CONTENDED_BITS = 9,
  LF_CONTENDED_SETS = 1 << LF_CONTENDED_BITS,
  LF_CONTENDED_ENTRIES = LF_CONTENDED_SETS * LF_WAYS,
  LF_NO_ROOM_FOR_LOCK = LF_CONTENDED_ENTRIES + 1,
  LF_MAX_WAITERS = (1 << 22) - 1,
  LF_NESTED_SPINS = 3,
  LF_STACK_WORDS = 56,
};

struct lf_lock_id {
  __u64 address;
  __u32 lock_class;  // Its exclusive class, as far as the tracepoint tells.
  __u32 process;     // For an mmap_lock, whose it is, if anyone asked.
};

// For example, a writer that waits for an rwsem at 0x100 has the address 0x100, the lock {0x100,
// LF_RWSEM_WRITE} and the classes LF_BIT(LF_RWSEM_WRITE). On PREEMPT_RT its address may be 0x108, that of the
// rt-mutex inside.
struct lf_wait {
  __u64 address;  // As the tracepoints give it, or 0 if there is no wait.
  __u64 since;    // In blame, 0 unless the waiter is in the target.
  struct lf_lock_id lock;
  __u32 classes;              // The classes that the wait may be for. PREEMPT_RT reports several alike.
  __u16 entry;                // 1 + the contended lock that counts this waiter; or 0, or LF_NO_ROOM_FOR_LOCK.
  __u8 way;                   // In its set, if it sleeps.
  __u8 is_timed : 1;          // Whether its length is wanted. If not, it only explains a holder,
  __u8 is_follower : 1;       // and its lock counts it as one of these.
  __u8 can_time_out : 1;      // Until a release wakes it.
  __u8 is_retry : 1;          // It follows a try that timed out.
  __u8 is_unreported : 1;     // No tracepoint will end it, so its task's return to a CPU does.
  __u8 has_ended_unseen : 1;  // Its task has gone on to other things.
};

// Waits that can sleep, by thread ID. Those that spin are in lf_cpu.
struct lf_wait_set {
  __u32 tids[LF_WAYS];
  struct lf_wait waits[LF_WAYS];
  __u64 padding[4];
};

struct lf_contended {
  struct lf_lock_id lock;
  __u64 since;  // When the first of an unbroken run of waiters came,
  __u32 cpu;    // and on which CPU.
  // The waiters that are counted only since they may hold what another waits for. It changes after the count
  // goes up and before it goes down, so it is 0 in a free entry.
  __u32 followers;
};

struct lf_contended_set {
  // A hash of a lock's address and its count of waiters, in one word so that one compare-and-swap changes
  // both.
  __u64 words[LF_WAYS];
  struct lf_contended locks[LF_WAYS];
  __u64 latest;  // The latest of their `since`.
  __u64 padding[7];
};

// A task that was asleep before the tracepoints were attached, maybe in a lock's queue.
struct lf_sleeper {
  __u64 task, switches;
  __u64 since;                  // When it last ran.
  __u64 callers[4];             // The innermost frames outside the scheduler and the locks.
  __u64 words[LF_STACK_WORDS];  // The top of its stack.
  __u64 mm;
  struct lf_unreported_wait unreported;
};

LF_ASSERT_SIZE(lf_wait, 40);
LF_ASSERT_SIZE(lf_wait_set, 384);
LF_ASSERT_SIZE(lf_contended_set, 384);

// Those that lock:contention_begin would give, for a class that lf_class_of_spin_function() has given.
LF_INLINE __u32 lf_flags_of_spin(__u32 lock_class) {
  if (lock_class == LF_RWSEM_WRITE) return LF_WAIT_WRITES;
  return LF_WAIT_SPINS | (lock_class == LF_SPIN          ? 0
                          : lock_class == LF_RWLOCK_READ ? LF_WAIT_READS
                                                         : LF_WAIT_WRITES);
}

LF_INLINE __u32 lf_hash(__u64 address, int bits) { return address * 0x9e3779b97f4a7c15ULL >> (64 - bits); }

// The word of a lock with no waiters.
LF_INLINE __u64 lf_contended_word(__u64 address) {
  return address * 0xd6e8feb86659fd93ULL & ~(__u64)LF_MAX_WAITERS;
}

// Since when the lock at `address`, whose set this is, has had waiters. 0 if it has none.
LF_INLINE __u64 lf_waited_for_since(const struct lf_contended_set* set, __u64 address) {
  for (int way = 0; way < LF_WAYS; way++) {
    if (set->words[way] - lf_contended_word(address) - 1 < LF_MAX_WAITERS) return set->locks[way].since;
  }
  return 0;
}
