// SPDX-License-Identifier: MIT OR GPL-2.0
// What the hooks record and the evaluator reads. Both sides compile this.
#pragma once

#include "bpf/program.h"

#define LF_SHARED_SECTION ".data.shared"

enum {
  LF_SLOTS = 13,
  LF_ROW_BITS = 16,
  LF_ROWS = 1 << LF_ROW_BITS,
  LF_ROW_PROBES = 8,
  LF_HANDOFF_BITS = 9,
  LF_MAX_WATCHED = 8,
  LF_MAX_EARLY = 16,
  LF_MAX_CONTENDED = 256,
  // Waits go in the hold table too, as two more classes. A task can spin while it waits to sleep.
  LF_SLEEPING_WAIT = LF_CLASSES,
  LF_SPINNING_WAIT,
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
#define LF_IS(lock_class, classes) ((LF_BIT(lock_class) & (classes)) != 0)

// One hold or wait. Writing the key publishes it, so a row is valid at every instruction.
struct lf_slot {
  __u64 key;  // The class in place of the address's top byte, or 0.
  __u64
      since;  // A hold: lf_shared.handoff_count then. A wait: its classes, and 1 + its contended entry << 32.
};

// What one task or CPU holds. A task's row is found by hashing its address, so pid_max plays no part.
struct lf_row {
  __u64 task;
  __u16 overflowed;  // It may hold more than the slots show.
  __u16 percpu_waking;
  __u8 twin_marks[LF_CLASSES + 1];
  __s8 percpu_depths[LF_MAX_PERCPU_LOCKS];
  struct lf_slot slots[LF_SLOTS];
};

struct lf_cpu {
  __u64 verdicts[LF_TRUTHS];
  __u64 switches;  // 0 until percpu_bases are set.
  __u64 padding[20];
  __u32 percpu_bases[LF_MAX_PERCPU_LOCKS];  // This CPU's reader counts when its task switched in.
  struct lf_row row;
};

// The last time that a lock was released by a task that had not taken it. Earlier holds are in doubt.
struct lf_handoff {
  __u64 key;
  __u64 doubted;
  __u64 voided;   // The last such time that it had no other holder: earlier holds are over.
  __s64 holders;  // For classes whose lock word does not count them. Collisions only add doubt.
};

struct lf_shared {
  __u64 zero;
  __u64 overflows;
  __u64 contended_end;      // No entry from here on has been used.
  __s64 uncounted_waiters;  // Those that found no room in contended.
  __u64 padding[4];
  // A named spinlock needs no row. If its release hook is skipped, the next taker corrects this.
  struct {
    __u64 cpu;  // 1 + its holder, or 0.
    __u64 padding[7];
  } spin_holders[LF_MAX_WATCHED];
  __u64 handoff_count;
  // Holders of named locks from before the hooks were attached.
  struct {
    __u64 key;
    __s64 holders;
  } early[LF_MAX_EARLY];
  __u64 contended[LF_MAX_CONTENDED];  // See contention.h.
  struct lf_handoff handoffs[1 << LF_HANDOFF_BITS];
};

// What the hooks are to record.
struct lf_watches {
  __u32 classes;
  __u8 waits, contended;  // Whether to record who waits, and which locks have waiters.
  __u8 twinned;           // Whether hooks that can be preempted are attached twice.
  __u8 mmap_flags_at;     // The mmap_lock tracepoints' argument "write". 6.14 dropped the one before it.
  struct {
    __u64 count;  // 0 for all locks of the class.
    __u64 locks[LF_MAX_WATCHED];
  } of_class[LF_CLASSES];
};

LF_ASSERT_SIZE(lf_row, 256);
LF_ASSERT_SIZE(lf_cpu, 512);

LF_INLINE __u64 lf_key(__u64 lock_class, __u64 address) { return address ^ (lock_class ^ 0xff) << 56; }
LF_INLINE __u32 lf_key_class(__u64 key) { return key >> 56 & 31; }
LF_INLINE __u64 lf_key_address(__u64 key) { return key | 0xffULL << 56; }
