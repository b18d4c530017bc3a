// SPDX-License-Identifier: MIT OR GPL-2.0
// Follows a target's tasks into their new threads and children. kernel::FollowedTarget creates the maps.
#pragma once

#include "bpf/abi/target.h"
#include "bpf/kernel/tasks.h"
#include "bpf/track/state.h"

const volatile struct lf_target lf_target SEC(LF_TARGET_SECTION) = {};

LF_ARRAY(lf_followed, struct lf_task_set);

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u8);
} lf_named SEC(".maps");

LF_INLINE struct lf_task_set* lf_followed_tasks(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&lf_followed, &only);
}

LF_INLINE int lf_is_followed(__u32 tid) {
  if (lf_target.is_system_wide) return 1;
  const struct lf_task_set* followed = lf_followed_tasks();
  return followed && lf_contains(followed, tid);
}

LF_INLINE void lf_set_followed(__u32 tid, int is_followed) {
  struct lf_task_set* followed = lf_followed_tasks();
  if (followed && is_followed) lf_insert(followed, tid);
  if (followed && !is_followed) lf_remove(followed, tid);
}

__noinline int lf_is_in_target_cgroups(__u64 task) {
  return lf_is_in_cgroups(task, lf_target.cgroups, lf_target.cgroup_count, LF_MAX_CGROUPS);
}

LF_INLINE int lf_is_target(__u64 task, __u32 tid) {
  return lf_is_followed(tid) && (lf_target.cgroup_count == 0 || lf_is_in_target_cgroups(task));
}

// A task's numbers as the user knows them.
LF_INLINE __u32 lf_user_tid(__u64 task) { return lf_number_in(task, &lf_target.pid_namespace); }
LF_INLINE __u32 lf_user_pid(__u64 task) { return lf_process_number_in(task, &lf_target.pid_namespace); }

LF_INLINE int lf_is_named(__u32 key) { return bpf_map_lookup_elem(&lf_named, &key) != 0; }

__noinline int lf_is_process_named(__u64 task) { return lf_is_named(LF_NAMED_PROCESS | lf_user_pid(task)); }

LF_INLINE int lf_is_task_named(__u64 task) {
  enum { DEEPEST = 128 };
  int is_named = lf_is_named(LF_NAMED_THREAD | lf_user_tid(task));
  __u64 ancestor = task;
  for (int depth = 0; !is_named && depth < (lf_target.has_descendants ? DEEPEST : 1); depth++) {
    is_named = lf_is_process_named(ancestor);
    ancestor = (__u64)LF_OF_TASK(ancestor, real_parent);
    if (lf_tid_of(ancestor) == 0) break;
  }
  return is_named;
}

// For a pass over all tasks, once the next two are hooked.
LF_INLINE void lf_follow_if_named(__u64 task) {
  if (lf_is_task_named(task)) lf_set_followed(lf_tid_of(task), 1);
}

// Where no hook has followed forks, a number may have gone to another task.
LF_INLINE void lf_follow_only_if_named(__u64 task) {
  lf_set_followed(lf_tid_of(task), lf_is_task_named(task));
}

// For sched_process_fork (parent, child). Every new task is put in or out, so a reused ID inherits nothing.
LF_INLINE int lf_follow_fork(const __u64* arguments) {
  lf_set_followed(lf_tid_of(arguments[1]), lf_is_followed(bpf_get_current_pid_tgid()));
  return 0;
}

// For sched_process_exec (task, its ID before). A thread that calls exec takes over its leader's ID.
LF_INLINE int lf_follow_exec(const __u64* arguments) {
  if (lf_is_followed(arguments[1]) ||
      (lf_target.command && lf_user_tid(bpf_get_current_task()) == lf_target.command))
    lf_set_followed(bpf_get_current_pid_tgid(), 1);
  return 0;
}
