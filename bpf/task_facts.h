// SPDX-License-Identifier: MIT OR GPL-2.0
// What any task's own words say: its cgroup, whether it runs, and why not. Also sets of tasks.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/record.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cgroup___facts {
  struct cgroup_subsys_state___facts {
    struct cgroup___facts* parent;  // Its own first member is what this points to.
  } self;
  struct kernfs_node* kn;
};

struct cfs_rq___bandwidth {
  int throttle_count;
};

struct task_struct___facts {
  int pid, tgid;
  unsigned int __state;
  int on_cpu, on_rq;
  unsigned long nvcsw, nivcsw;
  struct css_set___facts {
    struct cgroup___facts* dfl_cgrp;
  } * cgroups;
  struct thread_struct___facts {
    unsigned long sp;
  } thread;
};

struct task_struct___throttled {
  _Bool throttled;
};

struct bpf_iter__task {
  struct bpf_iter_meta {
    void* seq;
  } * meta;
  struct task_struct* task;
};

#pragma clang attribute pop

enum { LF_TASK_DEAD = 0x80, LF_MAX_CGROUP_DEPTH = 32 };

// As a number. The verifier allows no arithmetic on a pointer whose type it knows.
LF_INLINE __u64 lf_address_of(const struct task_struct* task) {
  __u64 address;
  bpf_probe_read_kernel(&address, sizeof address, &task);
  return address;
}

#define LF_WORD_OF(set, task) ((set)[(task) % LF_MAX_TASKS / 64])

LF_INLINE int lf_contains(const __u64* set, __u32 task) { return LF_WORD_OF(set, task) >> task % 64 & 1; }

// Returns whether it was there before.
LF_INLINE int lf_insert(__u64* set, __u32 task) {
  return __sync_fetch_and_or(&LF_WORD_OF(set, task), 1ULL << task % 64) >> task % 64 & 1;
}

LF_INLINE void lf_remove(__u64* set, __u32 task) {
  __sync_fetch_and_and(&LF_WORD_OF(set, task), ~(1ULL << task % 64));
}

LF_INLINE struct cgroup___facts* lf_cgroup_of(__u64 task) {
  return BPF_CORE_READ((struct task_struct___facts*)task, cgroups, dfl_cgrp);
}

// Whether it is in one of these or below it. With none, any task is.
LF_INLINE int lf_is_in_cgroups(__u64 task, const volatile __u64* ids, __u32 count) {
  if (count == 0) return 1;
  const struct cgroup___facts* cgroup = lf_cgroup_of(task);
  for (int depth = 0; depth < LF_MAX_CGROUP_DEPTH && cgroup; depth++) {
    const __u64 id = BPF_CORE_READ(cgroup, kn, id);
    for (__u32 i = 0; i < LF_MAX_CGROUPS && i < count; i++) {
      if (id == ids[i]) return 1;
    }
    cgroup = BPF_CORE_READ(cgroup, self.parent);
  }
  return 0;
}

// Why a task that could run does not.
LF_INLINE enum lf_task_state lf_runnable_state(__u64 task) {
  // Since 6.18 a task in a throttled group runs on until it leaves the kernel, and is then marked itself.
  if (LF_HAS(task_struct___throttled, throttled)) {
    return BPF_CORE_READ((struct task_struct___throttled*)task, throttled) ? LF_THROTTLED : LF_PREEMPTED;
  }
  if (!LF_HAS(cfs_rq___bandwidth, throttle_count)) return LF_PREEMPTED;
  const struct cfs_rq___bandwidth* queue = (void*)BPF_CORE_READ((struct task_struct*)task, se.cfs_rq);
  return BPF_CORE_READ(queue, throttle_count) > 0 ? LF_THROTTLED : LF_PREEMPTED;
}

LF_INLINE int lf_is_on_cpu(__u64 task) {
  return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___facts*)task, on_cpu);
}

// It changes whenever the task has run.
LF_INLINE __u64 lf_switch_count(__u64 task) {
  const struct task_struct___facts* facts = (void*)task;
  return BPF_CORE_READ(facts, nvcsw) + BPF_CORE_READ(facts, nivcsw);
}

// Whether it has been off the CPU since it had this count.
LF_INLINE int lf_has_stayed_away(__u64 task, __u64 switches) {
  return !lf_is_on_cpu(task) && lf_switch_count(task) == switches;
}
