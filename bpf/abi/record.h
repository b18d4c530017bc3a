// SPDX-License-Identifier: MIT OR GPL-2.0
// What the recorder and its BPF programs tell each other.
#pragma once

#include "bpf/abi/activity.h"
#include "bpf/abi/program.h"
#include "bpf/abi/target.h"
#include "bpf/abi/task_state.h"
#include "bpf/abi/tracking.h"

enum { LF_MAX_EVENTS = 16, LF_MAX_FRAMES = 127, LF_STACK_BITS = 14 };

// Where one of a tracepoint's fields is.
struct lf_trace_field {
  __u16 offset;  // 0 for none.
  __u8 size;
  __u8 is_signed, is_text;
  __u8 is_dynamic, is_relative;
  __u8 padding;
};

struct lf_event {
  __u64 period;                          // Of a tracepoint.
  __u64 nanoseconds;                     // Between the samples of a task that never sleeps.
  __u32 cycles_in_a_ms;                  // As they were at the start. 0 unless it samples cycles as time.
  __u16 excludes_user, excludes_kernel;  // Such an event counts in both modes, as its clock does.
  __u64 fixed_size;                      // Of a tracepoint's record,
  struct lf_trace_field last_dynamic;    // and the field whose content ends it.
  struct lf_trace_field words[LF_EVENT_WORDS];
};

struct lf_settings {
  __u32 off_cpu;
  __u32 syscall_rcu_trace_levels;
  __u64 shortest_hold;
  __u64 takes_stacks_of_holds;
  __u64 cpus[LF_MAX_CPUS / 64];
  struct lf_event events[LF_MAX_EVENTS];
};

struct lf_recording {
  __u64 started;
  __u64 lost, lost_returns;  // Samples and lf_returns that did not fit in a ring.
  __u64 lost_without_ring;   // The samples lost because their CPU had been offline and had no ring.
  __u64 undecided_switches;
  __u64 throttled;
  __u64 unmatched_ends;     // Releases whose hold has no known start.
  struct lf_task_set away;  // The tasks that left the CPU while the filter was true.
};

// A kernel stack that has taken a lock. Once it is in the table it stays, unchanged.
struct lf_stack {
  __u64 hash;  // 0 for a free entry.
  __u64 depth;
  __u64 caller;  // Of the lock function, if the frames may lack it. Else 0.
  __u64 frames[LF_MAX_FRAMES];
};

// For each slot of a row: 1 + the entry of its stack or else 0, and above that a mark of the task's call.
struct lf_row_sites {
  __u64 of_slot[LF_SLOTS];
};

enum lf_kept_flag {
  LF_IS_HOLD = 1,
  LF_IS_NESTED = 2,        // The task has other holds.
  LF_IS_IN_SAME_CALL = 4,  // Its user stack is still the one that took the lock.
  // With these, the ring has a whole lf_off_cpu_task.
  LF_HAS_GOT_WAITER = 8,  // A holder that is off the CPU blocks someone from now on.
  LF_IS_ITS_STACK = 16,   // That holder's stack, which can be read only as it returns.
};

// A kept sample; unless it is running, a task that leaves the CPU; or a hold. A tracepoint's record follows
// it.
struct lf_kept {
  __u64 period;  // For a task that leaves its CPU, its CPU time so far instead. Or 0.
  __u64 address, cgroup;
  __u64 lock;
  __u64 lock_without_waiter;  // If not 0, the off-CPU interval counts only from when this lock gets one.
  __u64 from, until;          // A hold's times, or if not 0 those between which an off-CPU interval counts.
  __u64 throttle_clock;       // Of an off-CPU interval, as in lf_return.
  __u32 lock_process;         // If `lock` is an mmap_lock, whose it is.
  __u32 task;
  __u16 step;  // As lf_sample.matched_step.
  __u8 lock_class;
  __u8 is_own_mmap_lock;
  __u8 event;
  __u8 state;
  __u8 flags;
  __u8 has_waiters;  // Of a hold, as an lf_truth.
  char comm[16];
  struct lf_activity activity;
  __u32 stack, cpu;  // Of a hold. The first is 1 + an entry of the table of stacks, or 0.
};

// A task that was away is running again, or has been woken and waits for a CPU.
struct lf_return {
  __u32 task;
  __u16 state;
  __u16 unseen;            // It came back at some earlier time.
  __u64 waited_for_since;  // Of its lf_kept.lock_without_waiter, or 0 if that still has none.
  union {
    __u64 throttle_clock;  // Gains the length of each pause of the task's cgroup, as that ends. Or 0.
    __u64 cpu_time;        // If it is unseen: all that the task has used so far.
  };
};

// A task that was already off the CPU when the filter became true of it. Or a hold that is open, with no
// frames.
struct lf_off_cpu_task {
  struct lf_kept kept;
  __u64 time;
  __u32 pid, tid;
  __u32 cpu, depth;
  __u64 frames[LF_MAX_FRAMES];
};

LF_ASSERT_SIZE(lf_event, 104);
LF_ASSERT_SIZE(lf_kept, 112);
