// SPDX-License-Identifier: MIT OR GPL-2.0
// Finds the cgroup whose limit keeps a task back. It is often above the task's own.
#pragma once

#include "bpf/abi/blame.h"
#include "bpf/kernel/tasks.h"

enum { LF_DEEPEST_LIMIT = 12 };

// The nearest task_group that is throttled on the task's CPU, or 0.
__noinline __u64 lf_throttled_group_of(__u64 task) {
  if (!LF_HAS(cfs_rq, throttle_count) || LF_OF_TASK(task, se.cfs_rq, throttle_count) == 0) return 0;
  const struct sched_entity* entity = (void*)(task + LF_OFFSET(task_struct, se));
  for (int depth = 0; depth < LF_DEEPEST_LIMIT && entity; depth++) {
    struct cfs_rq* queue = BPF_CORE_READ(entity, cfs_rq);
    if (BPF_CORE_READ_BITFIELD_PROBED(queue, throttled)) return (__u64)BPF_CORE_READ(queue, tg);
    entity = BPF_CORE_READ(entity, parent);
  }
  return 0;
}

// Whether a task is in that task_group, or below it.
__noinline int lf_is_in_task_group(__u64 task, __u64 group) {
  const struct sched_entity* entity = (void*)(task + LF_OFFSET(task_struct, se));
  for (int depth = 0; LF_HAS(cfs_rq, throttle_count) && depth < LF_DEEPEST_LIMIT && entity; depth++) {
    if ((__u64)BPF_CORE_READ(entity, cfs_rq, tg) == group) return 1;
    entity = BPF_CORE_READ(entity, parent);
  }
  return 0;
}

// Where a blkcg_gq points to its throtl_grp, or 0. Policies get their places in the order that they register.
__noinline __u32 lf_place_of_io_throttle(__u64 group) {
  enum { MAX_POLICIES = 6 };
  if (!LF_HAS(throtl_grp, td)) return 0;
  const void* own = BPF_CORE_READ((struct blkcg_gq*)group, q, td);
  for (__u32 policy = 0; own && policy < MAX_POLICIES; policy++) {
    const __u32 place = LF_OFFSET(blkcg_gq, pd) + policy * sizeof(__u64);
    const struct throtl_grp* throttle = (void*)lf_word_or_zero(0, group + place);
    if (throttle && BPF_CORE_READ(throttle, td) == own) return place;
  }
  return 0;
}

// From a blkcg_gq upwards, the first throtl_grp that has bios of that direction queued, or 0.
__noinline __u64 lf_io_throttle_above(__u64 group, __u32 place, __u32 direction) {
  if (!LF_HAS(throtl_grp, td)) return 0;
  for (int depth = 0; depth < LF_DEEPEST_LIMIT && group; depth++) {
    const __u64 throttle = lf_word_or_zero(0, group + place);
    const __u64 queue = throttle + LF_OFFSET(throtl_grp, service_queue.queued) +
                        direction * bpf_core_type_size(struct list_head);
    if (throttle && lf_word_or_zero(0, queue) != queue) return throttle;
    group = (__u64)BPF_CORE_READ((struct blkcg_gq*)group, parent);
  }
  return 0;
}

// On the first of its cgroup's disks that has any.
LF_INLINE void lf_find_io_throttles(struct lf_throttles* found, __u64 task) {
  enum { MAX_DISKS = 16 };
  if (!LF_HAS(throtl_grp, td)) return;
  const struct blkcg* cgroup =
      (void*)lf_word_or_zero(0, (__u64)LF_OF_TASK(task, cgroups) + LF_OFFSET(css_set, subsys) +
                                    bpf_core_enum_value(enum cgroup_subsys_id, io_cgrp_id) * sizeof(__u64));
  __u64 link = BPF_CORE_READ(cgroup, css.parent) ? (__u64)BPF_CORE_READ(cgroup, blkg_list.first) : 0;
  for (int i = 0; i < MAX_DISKS && link && !(found->io[0] | found->io[1]); i++) {
    const __u64 group = link - LF_OFFSET(blkcg_gq, blkcg_node);
    const __u32 place = lf_place_of_io_throttle(group);
    if (place) found->io[0] = lf_io_throttle_above(group, place, 0);
    if (place) found->io[1] = lf_io_throttle_above(group, place, 1);
    link = lf_word_or_zero(0, link);
  }
}

// Finds the limits that keep back a task which is off the CPU, or leaving it.
__noinline int lf_find_throttles(struct lf_throttles* found, __u64 task) {
  if (!found) return 0;
  *found = (struct lf_throttles){lf_throttled_group_of(task), {}};
  if (lf_is_blocked(LF_OF_TASK(task, __state))) lf_find_io_throttles(found, task);
  return 0;
}
