// SPDX-License-Identifier: MIT OR GPL-2.0
// All that BPF programs know about x86-64, besides its addresses.
#pragma once

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
// clang-format off
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#include "base/inline.h"

struct task_struct___x86 {
  struct thread_struct___x86 {
    unsigned long sp;
  } __attribute__((preserve_access_index)) thread;
} __attribute__((preserve_access_index));

// The PMU's samples are NMIs, which perf dispatches in an RCU read section besides the one around BPF.
enum { LF_RCU_LEVELS_OF_PMU = 2 };

#define LF_IP_IN(registers) ((registers).rip)
#define LF_IS_USER_MODE(registers) (((registers).cs & 3) != 0)

// Where the stack of a task that is off the CPU has got to.
LF_INLINE __u64 lf_saved_stack_pointer(__u64 task) {
  return BPF_CORE_READ((struct task_struct___x86*)task, thread.sp);
}

// The preempt count is a per-CPU variable, which lies at `offset` from the CPU's run queue.
LF_INLINE __u64 lf_place_of_preempt_count(__u64 runqueue, __s64 offset) { return runqueue + offset; }

// Another CPU that sees a store after this also sees those before it. x86 reorders neither stores nor loads
// among themselves, so only the compiler has to be held back, and readers need nothing.
LF_INLINE void lf_order_stores(void) { asm volatile("" ::: "memory"); }
