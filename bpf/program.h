// SPDX-License-Identifier: MIT OR GPL-2.0
// A compiled filter, as it lies in its frozen map. Both sides compile this.
#pragma once

#include <linux/types.h>

#include "grammar/sample_words.h"
#include "kallsyms/lock_functions.h"

#define LF_INLINE static inline __attribute__((always_inline))
#define LF_PROGRAM_SECTION ".rodata.filter"

enum {
  LF_MAX_STEPS = 256,
  LF_MAX_HOPS = 8,
  LF_MAX_HOOK_EDGES = 12,
  // Where a jump can go besides a later step.
  LF_FINISHED = LF_MAX_STEPS,
  LF_REJECT = LF_FINISHED,
  LF_ACCEPT = LF_FINISHED | 1,
};

// In this order, Kleene's "and" is the minimum and "or" the maximum.
enum lf_truth { LF_FALSE, LF_UNKNOWN, LF_TRUE, LF_TRUTHS };

enum lf_op {
  LF_COMPARE,     // (word & mask) - low <= span
  LF_MATCH_TEXT,  // The text at word, against the glob of that number.
  LF_TEST_LOCK,   // The entry of locks with the step's index.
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

// Which locks a test is about.
enum lf_place {
  LF_AT_ADDRESS,
  LF_ON_PATH,  // From the task: for each hop, add it and follow the pointer there; then add address.
  LF_ANYWHERE,
  LF_IN_SLAB,  // address is the cache's.
  LF_IN_RUNQUEUE,
  LF_IN_ZONE,
  LF_IN_MM,
};

// Stands in for the address of RCU, which has none.
#define LF_RCU_ADDRESS 0xff00000000000000ULL

enum lf_relation { LF_HELD, LF_BLOCKING, LF_WAITING };
enum lf_nesting { LF_NO_NESTING, LF_RCU_NESTING, LF_RCU_TRACE_NESTING };

// True if any of its mechanisms says so.
struct lf_lock {
  __u64 address;
  __u64 module_node;  // For a lock in a module: where the module points to its sysfs node,
  __u64 module_id;    // and that node's ID, which no later module shares.
  __u32 hops[LF_MAX_HOPS];
  __u32 tracked;    // The classes to look for in the hold table.
  __u32 contended;  // The classes to look for among the locks that have waiters.
  __u16 percpu;     // The entries of lf_machine.percpu_locks to look at.
  __u8 owner;       // The class whose owner word to read.
  __u8 nesting;
  __u8 hop_count;
  __u8 place;
  __u8 relation;
  __u8 early;        // 1 + its entry in lf_shared.early, or 0.
  __u8 spin_holder;  // 1 + its entry in lf_shared.spin_holders, or 0.
  __u8 padding[7];
};

enum { LF_MAX_PERCPU_LOCKS = 16 };

// What CO-RE cannot tell.
struct lf_machine {
  __s64 preempt_count_offset;  // Both from this CPU's run queue.
  __s64 cpu_offset_offset;
  __u64 pid_namespace;  // 0 for the initial one.
  __u64 direct_map, vmemmap;
  __u64 percpu_locks[LF_MAX_PERCPU_LOCKS];
  struct {
    __u64 begin, size;
  } hook_edges[LF_MAX_HOOK_EDGES];  // Code that runs between a hook's rcu_read_lock() and its program.
  __u32 pid_level;
  __u8 hardirq_shift;
  __u8 prepares_samples;  // Since 6.3, the kernel fills in a sample before it runs BPF.
  __u8 has_function_hooks, has_tracepoint_hooks;
  __u8 tracepoints_are_preemptible;
  __u8 padding[7];
};

struct lf_program {
  __u32 step_count;
  // What the steps use, as sets of bits. The verifier drops the code for all else.
  __u32 words, ops, places, relations, classes;
  __u64 needs_event_type;  // Whether lf_sample.interrupted and own_rcu_levels matter.
  struct lf_machine machine;
  struct lf_step steps[LF_MAX_STEPS];
  struct lf_lock locks[LF_MAX_STEPS];
};

// The words that only the kernel's own view of a perf_event context has.
#define LF_DATA_WORDS                                                                                 \
  (LF_BIT(LF_WEIGHT) | LF_BIT(LF_TXN) | LF_BIT(LF_DATA_SOURCE) | LF_BIT(LF_SNOOP) | LF_BIT(LF_TIME) | \
   LF_BIT(LF_ID) | LF_BIT(LF_PHYS_ADDR) | LF_BIT(LF_CODE_PAGE_SIZE) | LF_BIT(LF_DATA_PAGE_SIZE))

struct lf_sample {
  __u64 words[LF_WORDS];
  __u32 unknown_words;        // A set of lf_word.
  __u8 own_rcu_levels;        // How many RCU read sections the path to our program has entered.
  __u8 own_rcu_trace_levels;  // The same for RCU Tasks Trace.
  __u8 interrupted;           // An interrupt took the sample.
  __u8 in_user_mode;
  __u8 switching_out;  // The task is leaving the CPU, so the scheduler's spinlocks are not its own.
  // Results: the last lock test that was true and not negated, if any.
  __u8 matched_class;
  __u16 matched_step;  // 1 + its index.
  __u8 padding[4];
  __u64 matched_address;
};

#ifdef __cplusplus
#define LF_ASSERT_SIZE(type, size) static_assert(sizeof(struct type) == (size))
#else
#define LF_ASSERT_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif
LF_ASSERT_SIZE(lf_step, 40);
LF_ASSERT_SIZE(lf_lock, 80);
LF_ASSERT_SIZE(lf_machine, 376);
LF_ASSERT_SIZE(lf_sample, 232);
