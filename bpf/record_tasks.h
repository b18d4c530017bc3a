// SPDX-License-Identifier: MIT OR GPL-2.0
// Which tasks are recorded.
#pragma once

#include "bpf/evaluator.h"
#include "bpf/task_facts.h"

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

LF_INLINE int lf_is_followed(const struct lf_recording* recording, __u32 task) {
  return lf_settings.system_wide || lf_contains(recording->followed, task);
}

LF_INLINE int lf_is_wanted_cpu(__u32 cpu) { return lf_settings.cpus[cpu % LF_MAX_CPUS / 64] >> cpu % 64 & 1; }

__noinline int lf_is_in_wanted_cgroup(__u64 task) {
  return lf_is_in_cgroups(task, lf_settings.cgroups, lf_settings.cgroup_count);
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
  kept->task = BPF_CORE_READ((struct task_struct___facts*)task, pid);
  const struct cgroup___facts* cgroup = lf_cgroup_of(task);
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
