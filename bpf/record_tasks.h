// SPDX-License-Identifier: MIT OR GPL-2.0
// Which tasks are recorded, and what state they are in.
#pragma once

#include "bpf/evaluator.h"
#include "bpf/record.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cgroup___record {
  struct cgroup_subsys_state___record {
    struct cgroup___record* parent;  // Its own first member is what this points to.
  } self;
  struct kernfs_node* kn;
};

struct cfs_rq___bandwidth {
  int throttle_count;
};

struct task_struct___record {
  int pid;
  unsigned int __state;
  int on_cpu, on_rq;
  unsigned long nvcsw, nivcsw;
  struct css_set___record {
    struct cgroup___record* dfl_cgrp;
  } * cgroups;
};

struct task_struct___throttled {
  _Bool throttled;
};

#pragma clang attribute pop

enum { LF_TASK_DEAD = 0x80, LF_MAX_CGROUP_DEPTH = 32 };

const volatile struct lf_settings lf_settings;

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct lf_recording));
} lf_recording SEC(".maps");

LF_INLINE struct lf_recording* lf_get_recording(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&lf_recording, &only);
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

LF_INLINE int lf_is_followed(const struct lf_recording* recording, __u32 task) {
  return lf_settings.system_wide || lf_contains(recording->followed, task);
}

LF_INLINE int lf_is_wanted_cpu(__u32 cpu) { return lf_settings.cpus[cpu % LF_MAX_CPUS / 64] >> cpu % 64 & 1; }

LF_INLINE struct cgroup___record* lf_cgroup_of(__u64 task) {
  return BPF_CORE_READ((struct task_struct___record*)task, cgroups, dfl_cgrp);
}

__noinline int lf_is_in_wanted_cgroup(__u64 task) {
  if (lf_settings.cgroup_count == 0) return 1;
  const struct cgroup___record* cgroup = lf_cgroup_of(task);
  for (int depth = 0; depth < LF_MAX_CGROUP_DEPTH && cgroup; depth++) {
    const __u64 id = BPF_CORE_READ(cgroup, kn, id);
    for (int i = 0; i < LF_MAX_CGROUPS && i < lf_settings.cgroup_count; i++) {
      if (id == lf_settings.cgroups[i]) return 1;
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

// A task off the CPU has no event, so the filter knows of it only what it knows of any task.
LF_INLINE void lf_describe_absence(struct lf_sample* sample) {
  sample->switching_out = 1;
  sample->unknown_words = ~(LF_BIT(LF_PID_TID) | LF_BIT(LF_CPU) | LF_BIT(LF_GID_UID) | LF_BIT(LF_CGROUP) |
                            LF_BIT(LF_CONTEXT) | LF_BIT(LF_COMM) | LF_BIT(LF_TIME));
  if (lf_program.words & LF_BIT(LF_TIME)) sample->words[LF_TIME] = bpf_ktime_get_ns();
}

// All of `kept` that does not depend on the event.
LF_INLINE void lf_describe_kept(struct lf_kept* kept, __u64 task, const struct lf_sample* sample) {
  kept->task = BPF_CORE_READ((struct task_struct___record*)task, pid);
  const struct cgroup___record* cgroup = lf_cgroup_of(task);
  kept->cgroup = BPF_CORE_READ(cgroup, kn, id);
  bpf_probe_read_kernel(kept->comm, sizeof kept->comm, (void*)task + LF_OFFSET(task_struct, comm));
  kept->step = sample->matched_step;
  kept->lock = sample->matched_address;
  kept->lock_class = sample->matched_class;
  kept->is_own_mmap_lock =
      kept->lock == (__u64)BPF_CORE_READ((struct task_struct*)task, mm) + LF_OFFSET(mm_struct, mmap_lock);
}

// A task's number as the recorder knows it.
LF_INLINE __u32 lf_recorded_number(const struct task_struct* task) {
  return lf_number_in(task, lf_settings.pid_namespace, lf_settings.pid_level);
}
