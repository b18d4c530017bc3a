// SPDX-License-Identifier: MIT OR GPL-2.0
// A compiled filter, as it lies in its frozen map.
#pragma once

#include "bpf/abi/machine.h"
#include "grammar/sample_words.h"
#include "kallsyms/lock_functions.h"

#define LF_PROGRAM_SECTION ".rodata.filter"

enum {
  LF_MAX_STEPS = 256,
  // Where a jump can go besides a later step.
  LF_FINISHED = LF_MAX_STEPS,
  LF_REJECT = LF_FINISHED,
  LF_ACCEPT = LF_FINISHED | 1,
};

enum lf_op {
  LF_COMPARE,     // (word & mask) - low <= span
  LF_MATCH_TEXT,  // The text at word, against the glob of that number.
  LF_TEST_LOCK,   // The entry of locks with the step's index. If that is timed, also length - low <= span.
};

// Two cursors walk the table at once. With every ! at a leaf, the filter is true if it passes with all
// unknowns counted against it, and false if it fails with all of them counted in its favour.
enum lf_cursor { LF_STRICT, LF_LENIENT, LF_CURSORS };

struct lf_step {
  __u64 mask, low, span;
  __u16 next[LF_CURSORS][LF_TRUTHS];
  __u8 op;
  __u8 word;
  __u8 glob;
  __u8 negated;
};

// A glob of up to 63 characters as a bit-parallel automaton. Bit n: n characters have matched.
struct lf_glob {
  __u64 advances[256];  // By byte, the bits that it can set.
  __u64 stars;
  __u64 done;
};

enum lf_relation { LF_HELD, LF_BLOCKING, LF_WAITING };
enum lf_nesting { LF_NO_NESTING, LF_RCU_NESTING, LF_RCU_TRACE_NESTING };

// True if any of its mechanisms says so.
struct lf_lock {
  struct lf_location where;
  __u32 tracked;    // The classes to look for in the table of holds, or in that of waits.
  __u32 contended;  // The classes to look for among the locks that have waiters.
  __u16 percpu;     // The entries of lf_machine.percpu_locks to look at.
  __u8 owner;       // The class whose owner word to read.
  __u8 nesting;
  __u8 relation;
  __u8 early;        // 1 + its entry in lf_shared.early or pthread_owners, or 0.
  __u8 spin_holder;  // 1 + its entry in lf_shared.spin_holders, or 0.
  __u8 file_modes;   // For LF_ON_FILE: 1 for shared locks, 2 for exclusive ones.
  __u8 is_timed;     // Only a hold of known length counts.
  __u8 is_recorded;  // Each of its holds is an event for the recorder.
  __u8 padding[6];
};

struct lf_program {
  __u32 step_count;
  // What the steps use, as sets of bits. The verifier drops the code for all else.
  __u32 words, ops, places, relations, classes;
  __u64 needs_event_type;  // Whether lf_sample.interrupted and own_rcu_levels matter.
  struct lf_step steps[LF_MAX_STEPS];
  struct lf_lock locks[LF_MAX_STEPS];
};

// The words that only the kernel's own view of a perf_event context has.
#define LF_DATA_WORDS                                                                                 \
  (LF_BIT(LF_WEIGHT) | LF_BIT(LF_TXN) | LF_BIT(LF_DATA_SOURCE) | LF_BIT(LF_SNOOP) | LF_BIT(LF_TIME) | \
   LF_BIT(LF_ID) | LF_BIT(LF_PHYS_ADDR) | LF_BIT(LF_CODE_PAGE_SIZE) | LF_BIT(LF_DATA_PAGE_SIZE))

// A sample that assumes a time has no event, so it keeps these in place of an event's words.
enum {
  LF_ASSUMED_TIME = LF_EVENT_WORD,
  LF_NEXT_CHANGE,  // A result: the first time after that at which a length decides otherwise, or 0.
  LF_TRUE_FROM,
  LF_TRUE_UNTIL,
};

struct lf_sample {
  __u64 words[LF_WORDS];
  __u32 unknown_words;        // A set of lf_word.
  __u8 own_rcu_levels;        // How many RCU read sections the path to our program has entered.
  __u8 own_rcu_trace_levels;  // The same for RCU Tasks Trace.
  __u8 interrupted;           // An interrupt took the sample.
  __u8 in_user_mode;
  __u8 switching_out;  // The task is leaving the CPU, so the scheduler's spinlocks are not its own.
  // Asks whether the filter would be true if one lock that the task holds had a waiter. That lock is a
  // result.
  __u8 assumes_waiter;
  __u8 assumes_time;  // Lengths are taken at LF_ASSUMED_TIME, not now.
  __u8 saw_hold;  // While a timed test runs: the hooks have seen this task's hold, so it is not from before.
  __u8 spins;     // For the lock in lf_cpu.spun_for.
  // Results: the last lock test that was true and not negated, if any.
  __u8 matched_class;
  __u16 matched_step;  // 1 + its index.
  __u64 matched_address;
  __u64 assumed_lock;
};

LF_ASSERT_SIZE(lf_step, 40);
LF_ASSERT_SIZE(lf_lock, 96);
LF_ASSERT_SIZE(lf_sample, 256);
