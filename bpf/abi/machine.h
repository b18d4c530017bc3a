// SPDX-License-Identifier: MIT OR GPL-2.0
// What CO-RE cannot tell about the running kernel, and where in it a lock is.
#pragma once

#include "arch/addresses.h"
#include "bpf/abi/object_test.h"

#define LF_MACHINE_SECTION ".rodata.machine"

// Stands in for the address of RCU, which has none.
#define LF_RCU_ADDRESS LF_LOWEST_KERNEL_ADDRESS

enum { LF_MAX_HOPS = 8, LF_MAX_HOOK_EDGES = 12, LF_MAX_PERCPU_LOCKS = 16, LF_MAX_CPUS = 8192 };

// In this order, Kleene's "and" is the minimum and "or" the maximum.
enum lf_truth { LF_FALSE, LF_UNKNOWN, LF_TRUE, LF_TRUTHS };

struct lf_pid_namespace {
  __u64 address;  // 0 for the initial one.
  __u64 level;
};

struct lf_machine {
  __s64 preempt_count_offset;  // Both from this CPU's run queue.
  __s64 cpu_offset_offset;
  struct lf_pid_namespace pid_namespace;
  __u64 direct_map, vmemmap;
  __u64 percpu_locks[LF_MAX_PERCPU_LOCKS];
  struct {
    __u64 begin, size;
  } hook_edges[LF_MAX_HOOK_EDGES];  // Code that runs between a hook's rcu_read_lock() and its program.
  struct lf_object_test object_tests[LF_MAX_OBJECT_TESTS];
  __u8 hardirq_shift;     // 0 unless the preempt count has been located.
  __u8 prepares_samples;  // Since 6.3, the kernel fills in a sample before it runs BPF.
  __u8 has_function_hooks, has_tracepoint_hooks;
  __u8 tracepoints_are_preemptible;
  __u8 padding[3];
};

enum lf_place {
  LF_AT_ADDRESS,
  LF_ON_PATH,  // From `start`, or else the task: for each hop, add it and follow the pointer there; then add
               // address.
  LF_ANYWHERE,
  LF_IN_SLAB,  // address is the cache's.
  LF_IN_RUNQUEUE,
  LF_IN_ZONE,
  LF_IN_MM,
  LF_IN_OBJECT,   // address is an index into lf_machine.object_tests.
  LF_IN_PROCESS,  // address is a pthread mutex's, in the mm at `start`.
  LF_ON_FILE,     // address is that of an inode's pointer to its file locks.
};

// Which lock, or which locks, a name stands for.
struct lf_location {
  __u64 address;
  __u64 module_node;  // For a lock in a module: where the module points to its sysfs node,
  __u64 module_id;    // and that node's ID, which no later module shares.
  __u64 start;
  __u32 hops[LF_MAX_HOPS];
  __u16 hop_count;
  __u16 starts_at_pid;  // `start` is a struct pid, and the path begins at a thread of that process.
  __u32 place;
};

LF_ASSERT_SIZE(lf_machine, 3192);
LF_ASSERT_SIZE(lf_location, 72);
