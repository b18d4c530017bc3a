// SPDX-License-Identifier: MIT OR GPL-2.0
// What watch's sweep reports of a task that may be in a long wait.
#pragma once

#include "base/inline.h"

struct lf_swept_task {
  __u64 task, switches;
  __u64 off_cpu_ns;  // 0 for one that is on a CPU, where it may be spinning.
  __u64 stack_end;
  __u64 callers[4];  // As in an lf_sleeper.
  __u32 tid, pid;    // As the user knows them.
  __u32 cpu, is_kernel_thread;
};
