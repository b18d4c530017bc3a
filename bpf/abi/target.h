// SPDX-License-Identifier: MIT OR GPL-2.0
// Which tasks a command is about.
#pragma once

#include "bpf/abi/machine.h"

#define LF_TARGET_SECTION ".rodata.target"

enum {
  LF_MAX_CGROUPS = 16,
  LF_MAX_TASKS = 1 << 22,  // The largest pid_max.
  LF_NOTED_TASKS = 1 << 16,
};

// One bit for each of the kernel's own thread IDs. Bits cannot overflow, and need no lock.
struct lf_task_set {
  __u64 words[LF_MAX_TASKS / 64];
};

struct lf_target {
  struct lf_pid_namespace pid_namespace;  // The user's, in which tasks are named.
  __u64 cgroups[LF_MAX_CGROUPS];          // If there are any, only tasks in these or below them.
  __u32 cgroup_count;
  __u32 is_system_wide;
  __u32 command;          // The process to follow from its exec on.
  __u32 has_descendants;  // Whether those of the named processes count that exist already.
};

// Added to an ID in the map of the tasks that the user named.
enum lf_named { LF_NAMED_THREAD = 0, LF_NAMED_PROCESS = 1 << 30 };

LF_INLINE int lf_contains(const struct lf_task_set* set, __u32 tid) {
  return set->words[tid % LF_MAX_TASKS / 64] >> tid % 64 & 1;
}
