// SPDX-License-Identifier: MIT OR GPL-2.0
// What one snapshot of the machine finds of a task, and of a lock.
#pragma once

#include "bpf/abi/blame.h"

enum { LF_CHOSEN_TASKS = 64 };

enum lf_runtime { LF_NO_RUNTIME, LF_PYTHON, LF_JAVA, LF_POSTGRES };

struct lf_task_view {
  __u64 task, switches;
  __u64 stack_start, stack_end;  // The part of its kernel stack that was in use as it last left a CPU.
  __u64 mm, runqueue;
  __u64 off_cpu_ns;    // 0 if it is on one, or if that is not known.
  __u64 runtime_ns;    // All that it has had on CPUs.
  __u32 tid, own_tid;  // Its number in the first PID namespace, and in its own.
  __u32 process;       // In the first PID namespace.
  __u32 kernel_state;  // task_struct.__state
  __u16 state;         // An lf_task_state.
  __u8 is_target;
  __u8 is_stopped;  // By a signal, a debugger or its cgroup's freezer.
  __u16 runtime;    // An lf_runtime.
  __u16 cpu;
  struct lf_task_id id;
  struct lf_unreported_wait unreported;
  struct lf_frames stack;
  struct lf_channel channel;
};

struct lf_lock_view {
  __u64 owner;    // 0 if it names none. For a futex, also LF_OWNER_HAS_EXITED and the like.
  __u64 readers;  // Of an rwsem.
};
