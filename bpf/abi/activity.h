// SPDX-License-Identifier: MIT OR GPL-2.0
// What a task's own words say that it is doing. Recordings store this struct as it is.
#pragma once

#include "base/inline.h"

enum lf_activity_flag {
  LF_ACTIVITY_IS_KNOWN = 1,
  LF_IN_SYSCALL = 2,
  LF_IN_32_BIT_SYSCALL = 4,
  LF_IN_KERNEL_THREAD = 8,
  LF_IN_IOWAIT = 16,
  LF_IN_GLOBAL_RECLAIM = 32,
  LF_IN_CGROUP_RECLAIM = 64,
  LF_IN_COMPACTION = 128,
  LF_IN_ARM64_SYSCALL = 256,  // Its number is arm64's, wherever the recording is read.
};

struct lf_activity {
  __u16 flags;
  __u16 syscall;
  __u32 ioctl;  // The request, if the call is that.
};

LF_ASSERT_SIZE(lf_activity, 8);
