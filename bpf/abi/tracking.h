// SPDX-License-Identifier: MIT OR GPL-2.0
// What the hooks are to record, and the table of holds.
#pragma once

#include "bpf/abi/machine.h"
#include "bpf/abi/waits.h"
#include "kallsyms/lock_functions.h"

#define LF_SHARED_SECTION ".data.shared"
#define LF_WATCHES_SECTION ".rodata.watches"

enum {
  LF_SLOTS = 13,
  LF_ROW_BITS = 16,
  LF_ROWS = 1 << LF_ROW_BITS,
  LF_ROW_PROBES = 8,
  LF_NON_OWNER_BITS = 9,
  LF_SPUN_BITS = 4,
  LF_MAX_WATCHED = 8,
  LF_MAX_EARLY = 16,
  LF_MAX_EARLIER_CALLS = 32768,
};

// Classes whose lock word names the holder.
#define LF_OWNED_CLASSES                                                                  \
  (LF_BIT(LF_MUTEX) | LF_BIT(LF_RT_MUTEX) | LF_BIT(LF_RWSEM_WRITE) | LF_BIT(LF_RT_SPIN) | \
   LF_BIT(LF_RT_RWLOCK_WRITE) | LF_BIT(LF_MMAP_WRITE))
// Classes that a CPU holds: the scheduler takes its lock as one task and drops it as another.
#define LF_CPU_CLASSES (LF_BIT(LF_SPIN) | LF_BIT(LF_RWLOCK_READ) | LF_BIT(LF_RWLOCK_WRITE))
// Classes with no owner that a task can hold twice, or have released for it by another.
#define LF_COUNTED_CLASSES                                                                         \
  (LF_BIT(LF_RWSEM_READ) | LF_BIT(LF_MMAP_READ) | LF_BIT(LF_PERCPU_WRITE) | LF_BIT(LF_SEMAPHORE) | \
   LF_BIT(LF_RWLOCK_READ) | LF_BIT(LF_RT_RWLOCK_READ) | LF_BIT(LF_SRCU_READ))
// Classes with no owner whose words tell how many hold them.
#define LF_SELF_COUNTING_CLASSES                                                                        \
  (LF_BIT(LF_RWSEM_READ) | LF_BIT(LF_MMAP_READ) | LF_BIT(LF_RT_RWLOCK_READ) | LF_BIT(LF_PERCPU_WRITE) | \
   LF_CPU_CLASSES)
#define LF_MMAP_CLASSES (LF_BIT(LF_MMAP_READ) | LF_BIT(LF_MMAP_WRITE))
// Classes whose hold is a call: a wait for a grace period.
#define LF_CALL_CLASSES (LF_BIT(LF_RCU_WRITE) | LF_BIT(LF_SRCU_WRITE))
// The busiest classes, whose hooks have a shortcut.
#define LF_SHORTCUT_CLASSES \
  (LF_BIT(LF_MUTEX) | LF_BIT(LF_RWSEM_READ) | LF_BIT(LF_RWSEM_WRITE) | LF_BIT(LF_RT_SPIN))
#define LF_IS(lock_class, classes) ((LF_BIT(lock_class) & (classes)) != 0)

// One hold. Writing the key publishes it, so a row is valid at every instruction.
struct lf_slot {
  __u64 key;  // The lock's address, tagged with the class; or 0.
  // When it began: by the clock if its class is timed, or else lf_shared.epoch. A timed hold that is not
  // counted leaves its key here as it ends.
  __u64 epoch;
};

// What one task or CPU holds. A task's row is found by hashing its address, so pid_max plays no part.
struct lf_row {
  __u64 task;
  __u16 overflowed;  // It may hold more than the slots show.
  __u16 percpu_waking;
  __u8 copy_marks[LF_CLASSES + 1];
  __s8 percpu_depths[LF_MAX_PERCPU_LOCKS];
  struct lf_slot slots[LF_SLOTS];
};

struct lf_cpu {
  __u64 verdicts[LF_TRUTHS];
  __u64 switches;  // 0 until percpu_bases are set.
  // Outermost first: an rwlock's waiter spins on the spinlock inside it, and an interrupt may spin too.
  struct lf_wait spins[LF_NESTED_SPINS];
  __u64 spinning_tid;
  __u64 spun_for;  // The key of the lock that a filter's latest sample has found its task spinning for.
  __u64 padding[3];
  __u32 percpu_bases[LF_MAX_PERCPU_LOCKS];  // This CPU's reader counts when its task switched in.
  struct lf_row row;
};

// The last time that a lock was released by a task that had not taken it, as with up_read_non_owner().
struct lf_non_owner_release {
  __u64 key;
  __u64 doubted;  // Its epoch. Earlier holds are in doubt.
  __u64 voided;   // That of the last one that left no other holder: earlier holds are over.
  __s64 holders;  // For classes whose lock word does not count them. Collisions only add doubt.
};

struct lf_shared {
  __u64 zero;
  __u64 overflows;          // Holds that found no room.
  __u64 lost_waits;         // Waits that found none, and timed ones whose end went unseen.
  __u64 locks_left_out;     // Waits whose lock found none,
  __s64 uncounted_waiters;  // and how many of those go on.
  __u64 padding[3];
  // A bit for each set of contended locks: those that may have waiters, and those in which a first waiter
  // came lately.
  __u64 busy_sets[LF_CONTENDED_SETS / 64], recent_sets[LF_CONTENDED_SETS / 64];
  // A named spinlock needs no row. If its release hook is skipped, the next taker corrects this.
  struct {
    __u64 cpu;  // 1 + its holder, or 0.
    __u64 padding[7];
  } spin_holders[LF_MAX_WATCHED];
  // Rises with each release by a task that had not taken the lock: to its time if any class is timed.
  __u64 epoch;
  // Holders of named locks from before the hooks were attached.
  struct {
    __u64 key;
    __s64 holders;
  } early[LF_MAX_EARLY];
  // The owners of pthread mutexes, for a pass over all tasks, from which their memory is out of reach.
  __u32 pthread_owners[LF_MAX_EARLY];
  __u64 spun_rwsems[1 << LF_SPUN_BITS];  // Those that samples have lately found a writer spinning for.
  struct lf_non_owner_release non_owner_releases[1 << LF_NON_OWNER_BITS];
};

// A task that was in the kernel as the hooks were attached, and may hold what they never saw it take.
struct lf_earlier_call {
  __u64 mark;      // Changes once the task has been back in user mode.
  __u32 switches;  // A lock that spins is held only until these change.
  __u32 classes;   // Those that are in doubt.
};

enum { LF_FOR_ALL_LOCKS = 1 };

enum { LF_GRACE_PERIOD_FUNCTIONS = 4 };

// How to find the waits for RCU's grace periods, and the readers that delay those. All 0 unless they are
// wanted.
struct lf_grace_periods {
  struct lf_function functions[LF_GRACE_PERIOD_FUNCTIONS];  // Those that a waiter sleeps in.
  __s64 rcu_data_offset;                                    // From this CPU's run queue.
};

// What the hooks are to record.
struct lf_watches {
  __u32 classes;
  __u32 timed;               // The classes whose holds are timed.
  __u64 unreported_classes;  // The classes of wait to look for as a task leaves the CPU.
  __u8 waits, contended;     // Whether to record who waits, and which locks have waiters.
  __u8 has_two_copies;       // Whether hooks that can be preempted are attached twice.
  __u8 mmap_flags_at;        // The mmap_lock tracepoints' argument "write". 6.14 dropped the one before it.
  __u8 notes_earlier_calls;  // Whether anything asks what a task may hold from before.
  struct {
    __u64 count;  // 0 for all locks of the class.
    __u64 locks[LF_MAX_WATCHED];
    __u64 shortcut;      // Unless it is 0, the hooks may take one: for this one lock, or LF_FOR_ALL_LOCKS.
    __u64 shortcut_key;  // That one lock's.
  } of_class[LF_CLASSES];
  struct lf_grace_periods grace_periods;
  struct lf_spin_code spins;  // All 0 unless a filter asks who spins.
};

LF_ASSERT_SIZE(lf_row, 256);
LF_ASSERT_SIZE(lf_cpu, 512);

LF_INLINE __u64 lf_key(__u64 lock_class, __u64 address) { return lf_tag_address(address, lock_class); }
LF_INLINE __u32 lf_key_class(__u64 key) { return lf_tag_in(key) & 31; }
LF_INLINE __u64 lf_key_address(__u64 key) { return lf_address_in(key); }
