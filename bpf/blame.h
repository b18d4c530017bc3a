// SPDX-License-Identifier: MIT OR GPL-2.0
// What blame's programs are told, and what they report. Both sides compile this.
#pragma once

#include "bpf/record.h"

enum {
  LF_MAX_BLAMED_PROCESSES = 64,
  LF_MAX_SELECTED = 16,
  LF_BLAME_FRAMES = 64,
  LF_STACK_WORDS = 56,
  LF_TALLY_BITS = 7,
};

struct lf_blame_settings {
  __u64 period;  // Of each CPU's timer.
  __u64 over;    // If not 0, only waits this long are reported, one by one.
  __u64 cgroups[LF_MAX_CGROUPS];
  __u32 processes[LF_MAX_BLAMED_PROCESSES];
  __u32 selected[LF_MAX_SELECTED];  // For each --lock, its classes. Its place is in lf_program.locks.
  __u32 cgroup_count, process_count, selected_count, cpu_count;
};

struct lf_blame_losses {
  __u64 untimed_waits;  // There was no room for them, or their end went unseen.
  __u64 lost_wait_ns;   // The ring was full.
  __u64 lost_reports;   // Of other kinds.
  __u64 unsampled_waits;
};

struct lf_lock_id {
  __u64 address;
  __u32 family;   // Its exclusive class, as far as the tracepoint tells.
  __u32 process;  // For an mmap_lock, whose it is.
};

struct lf_task_id {
  __u64 cgroup;
  __u32 pid, tid;
  char comm[16];
};

// Each report starts with one of these.
enum lf_report { LF_TALLY, LF_SIGHTING, LF_HOLDER_STACK, LF_WAITER_STACK, LF_SLEEPER };

// One task's waits for one lock.
struct lf_tally {
  __u32 report;
  __u32 count;
  __u64 task;
  __u64 total, longest;
  __u64 unsampled;  // The part of total for which nobody looked for a holder.
  __u64 end;        // Of the latest.
  struct lf_lock_id lock;
  struct lf_task_id waiter;
  __u64 unfinished;
};

struct lf_tallies {
  struct lf_tally of[1 << LF_TALLY_BITS];
};

// What a sighting may find besides a holder in an lf_task_state.
enum { LF_HANDOFF = LF_THROTTLED + 1, LF_UNKNOWN_HOLDER };

// What a timer found a lock with waiters to be doing.
struct lf_sighting {
  __u32 report;
  __u32 state;  // An lf_task_state, or one of those two.
  __u64 time;
  __u64 span;  // The time that it stands for, shared out among the lock's holders.
  __u64 waiters;
  __u64 task, moment;  // Those of the holder's stack, which comes later.
  struct lf_lock_id lock, awaited;
  struct lf_task_id holder;
};

struct lf_stack {
  __u32 report;
  __u32 depth;
  __u64 subject;  // The holder, or the lock that the waiter waits for.
  __u64 moment;   // The time if it is running. Otherwise its count of context switches.
  __u64 frames[LF_BLAME_FRAMES];
};

// A task that was asleep before the tracepoints were attached, maybe in a lock's queue.
struct lf_sleeper {
  __u32 report;
  __u64 task, moment;
  __u64 callers[4];             // The innermost frames outside the scheduler and the locks.
  __u64 words[LF_STACK_WORDS];  // The top of its stack.
};
