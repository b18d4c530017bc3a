// SPDX-License-Identifier: MIT OR GPL-2.0
// This CPU's variables, and the context that it is in.
#pragma once

#include "bpf/abi/machine.h"
#include "bpf/kernel/types.h"
#include "grammar/sample_words.h"

const volatile struct lf_machine lf_machine SEC(LF_MACHINE_SECTION) = {};

enum { LF_PREEMPT_BITS = 0xff, LF_SERVING_SOFTIRQ = 0x100, LF_HARDIRQ_BITS = 0xf, LF_UNKNOWN_CONTEXT = -1 };

// This CPU's run queue, which is the way to its other per-CPU variables when kallsyms lists none.
LF_INLINE __u64 lf_this_runqueue(void) {
  const struct task_struct* task = (void*)bpf_get_current_task();
  return LF_HAS(task_struct, se.cfs_rq) ? (__u64)BPF_CORE_READ(task, se.cfs_rq, rq) : 0;
}

LF_INLINE __u64 lf_preempt_count(void) {
  return lf_half_word_at(lf_place_of_preempt_count(lf_this_runqueue(), lf_machine.preempt_count_offset));
}

// LF_IN_TASK or the like, leaving out the interrupts that brought us here.
LF_INLINE int lf_context(__u32 own_hardirqs) {
  const __u64 count = lf_preempt_count();
  const __u32 hardirqs = count >> lf_machine.hardirq_shift & LF_HARDIRQ_BITS;
  if (count == LF_NO_ANSWER || hardirqs < own_hardirqs) return LF_UNKNOWN_CONTEXT;
  if (hardirqs > own_hardirqs) return LF_IN_HARDIRQ;
  const struct task_struct* task = (void*)bpf_get_current_task();
  // PREEMPT_RT counts softirqs in the task.
  const __u32 softirqs =
      LF_HAS(task_struct, softirq_disable_cnt) ? BPF_CORE_READ(task, softirq_disable_cnt) : count;
  return softirqs & LF_SERVING_SOFTIRQ ? LF_IN_SOFTIRQ : LF_IN_TASK;
}

// This CPU's reader count of a watched percpu-rwsem, or LF_NO_ANSWER.
LF_INLINE __u64 lf_percpu_readers(__u32 which) {
  const __u64 counters =
      lf_word_at(lf_machine.percpu_locks[which] + LF_OFFSET(percpu_rw_semaphore, read_count));
  __u64 cpu_offset;
  if (counters == LF_NO_ANSWER ||
      !lf_read_cpu_offset(&cpu_offset, lf_this_runqueue(), lf_machine.cpu_offset_offset))
    return LF_NO_ANSWER;
  return lf_half_word_at(counters + cpu_offset);
}
