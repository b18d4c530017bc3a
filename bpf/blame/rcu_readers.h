// SPDX-License-Identifier: MIT OR GPL-2.0
// Finds the readers that delay a grace period. RCU lists those that were preempted, and knows which CPUs have
// yet to leave a read section. A reader that began later, once its CPU had reported, delays nothing.
#pragma once

#include "bpf/blame/state.h"
#include "bpf/kernel/machine.h"
#include "bpf/track/unreported/grace_period.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rcu_node {
  unsigned long qsmask, expmask;
  int grphi;
  __u8 level;
  struct rcu_node* parent;
  struct list_head blkd_tasks, *gp_tasks, *exp_tasks;
};

struct rcu_data {
  union rcu_noqs {
    __u16 s;
  } cpu_no_qs;
  struct rcu_node* mynode;
  unsigned long grpmask;
};

struct task_struct___rcu {
  struct list_head rcu_node_entry;
  struct rcu_node* rcu_blocked_node;
};

#pragma clang attribute pop

enum { LF_MAX_RCU_READERS = 16 };

struct lf_rcu_readers {
  __u64 count;
  __u64 tasks[LF_MAX_RCU_READERS];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_rcu_readers);
} lf_rcu_readers SEC(".maps");

// For each CPU, the last tick that found it running such a reader, or 0 if a later one did not.
static __u64 lf_ran_rcu_reader_at[LF_MAX_CPUS];

LF_INLINE const struct rcu_data* lf_this_rcu_data(void) {
  return (void*)(lf_this_runqueue() + lf_watches.grace_periods.rcu_data_offset);
}

// Whether the tick has interrupted an RCU reader. A preempted one is found on its node's list instead.
__noinline int lf_runs_unlisted_rcu_reader(void) {
  enum { OWN_LEVELS = 1 };  // The kernel runs the tick's program in a read section.
  if (!lf_looks_for_grace_periods() || (__u32)bpf_get_current_pid_tgid() == 0) return 0;
  const struct rcu_data* data = lf_this_rcu_data();
  const struct rcu_node* leaf = BPF_CORE_READ(data, mynode);
  const __u64 unreported = BPF_CORE_READ(leaf, qsmask) | BPF_CORE_READ(leaf, expmask);
  if (!(unreported & BPF_CORE_READ(data, grpmask)) || !BPF_CORE_READ(data, cpu_no_qs.s)) return 0;
  const struct task_struct___rcu* task = (void*)bpf_get_current_task();
  if (LF_HAS(task_struct___rcu, rcu_blocked_node) && BPF_CORE_READ(task, rcu_blocked_node)) return 0;
  // Without CONFIG_PREEMPT_RCU a read section leaves no trace, and all of the kernel's code is one.
  if (!LF_HAS(task_struct, rcu_read_lock_nesting)) return 1;
  // Code that has turned preemption or softirqs off is a reader too.
  return LF_OF_TASK(task, rcu_read_lock_nesting) > OWN_LEVELS ||
         (lf_machine.hardirq_shift && (lf_preempt_count() & 0xffff) != 0);
}

// Adds a leaf node's preempted readers. Those that the grace period waits for are at the end of its list.
__noinline int lf_add_listed_rcu_readers(struct lf_rcu_readers* readers, __u64 leaf) {
  if (!lf_looks_for_grace_periods() || !readers || !LF_HAS(task_struct___rcu, rcu_node_entry)) return 0;
  const struct rcu_node* node = (void*)leaf;
  __u64 entry = (__u64)BPF_CORE_READ(node, gp_tasks);
  if (!entry) entry = (__u64)BPF_CORE_READ(node, exp_tasks);
  for (__u32 i = 0; i < LF_MAX_RCU_READERS && entry && entry != leaf + LF_OFFSET(rcu_node, blkd_tasks); i++) {
    const struct task_struct___rcu* task = (void*)(entry - LF_OFFSET(task_struct___rcu, rcu_node_entry));
    // The list changes under a lock that we do not take.
    if (BPF_CORE_READ(task, rcu_blocked_node) != node || readers->count >= LF_MAX_RCU_READERS) break;
    readers->tasks[lf_within(readers->count++, LF_MAX_RCU_READERS)] = (__u64)task;
    entry = lf_word_or_zero(0, entry);
  }
  return 0;
}

// The nodes are one array, from the root to the leaf of the last CPU.
__noinline int lf_list_rcu_readers(struct lf_rcu_readers* readers) {
  enum { MAX_LEVELS = 4, MAX_NODES = LF_MAX_CPUS / 15 };
  if (!lf_looks_for_grace_periods() || !readers) return 0;
  readers->count = 0;
  const struct rcu_data* data = lf_this_rcu_data();
  const struct rcu_node* node = BPF_CORE_READ(data, mynode);
  const __u8 leaf_level = BPF_CORE_READ(node, level);
  for (int i = 0; i < MAX_LEVELS && i < leaf_level; i++) node = BPF_CORE_READ(node, parent);
  const int last_cpu = BPF_CORE_READ(node, grphi);
  for (__u32 i = 0; i < MAX_NODES && i <= lf_blame_settings.cpu_count; i++) {
    if (BPF_CORE_READ(node, level) == leaf_level) {
      lf_add_listed_rcu_readers(readers, (__u64)node);
      if (BPF_CORE_READ(node, grphi) >= last_cpu) break;
    }
    node = (void*)node + bpf_core_type_size(struct rcu_node);
  }
  return 0;
}

__noinline int lf_runs_rcu_reader(__u32 cpu, __u64 now) {
  const __u64 seen = lf_ran_rcu_reader_at[lf_within(cpu, LF_MAX_CPUS)];
  return seen != 0 && seen + 2 * lf_blame_settings.period > now;
}
