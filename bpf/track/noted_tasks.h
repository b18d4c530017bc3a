// SPDX-License-Identifier: MIT OR GPL-2.0
// The tasks and processes whose switches and wake-ups may matter, so that all others pay for one load.
//
// Numbers with the same low bits share a byte. A byte is written once and never cleared, so no CPU takes its
// cache line from the others. It only says where to look further, and needs no barrier of its own: whatever
// is to be found there is published after it.
#pragma once

#include "bpf/abi/target.h"
#include "bpf/kernel/types.h"

__u8 lf_noted_tasks[LF_NOTED_TASKS] = {};

LF_INLINE __u64 lf_is_noted(__u32 number) { return lf_noted_tasks[number % LF_NOTED_TASKS]; }

LF_INLINE void lf_note_task(__u32 number) {
  if (!lf_is_noted(number)) lf_noted_tasks[number % LF_NOTED_TASKS] = 1;
}
