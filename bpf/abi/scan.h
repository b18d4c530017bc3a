// SPDX-License-Identifier: MIT OR GPL-2.0
// What watch's scan is given, and what it reports.
#pragma once

#include "base/inline.h"

enum { LF_SCAN_BATCH = 256, LF_CODE_RANGES = 6, LF_LOCK_CODE_RANGES = 3, LF_FREQUENT_WAITERS = 16 };

struct lf_code_range {
  __u64 start, size;
};

// Nothing keeps the task alive, so the scan checks that it is still the one with that number.
struct lf_listed_task {
  __u64 task;         // 0 if it has yet to be looked up, or has gone.
  __u64 idle_at;      // When it had last run as it was found idle, by the scheduler's clock. Or 0.
  __u64 idle_place;   // A user stack pointer with which its sleeps on a timer are idle. Or 0.
  __u32 tid;          // As the user knows it.
  __u8 misses;        // For how many scans no task has had that number.
  __u8 sightings;     // A bit for each scan that has found it in a new wait for a lock. The lowest is
  __u16 sighted_in;   // that of this scan,
  __u64 sighted_run;  // when it had last run then.
};

// A task that may be in a long wait.
struct lf_scanned_task {
  __u64 task, started, switches;
  __u64 off_cpu_ns;  // 0 if that is not known.
  __u64 last_run;    // For its idle_at.
  __u64 idle_place;  // User space sets it.
  __u32 index;       // In the list.
  __u32 is_on_cpu;   // There it may be spinning.
  __u64 stack_end;
  __u32 tid, pid;
  __u32 cpu, is_kernel_thread;
};

struct lf_scan_batch {
  struct lf_listed_task listed[LF_SCAN_BATCH];
  struct lf_scanned_task found[LF_SCAN_BATCH];
  __u32 found_count;
  __u32 turns;  // An idle task is looked at in one of so many scans.
  __u32 scan;   // Counts the scans.
  __u32 frequent_count;
  __u32 frequent_waiters[LF_FREQUENT_WAITERS];  // Tasks that many of the latest scans have found in a wait.
};
