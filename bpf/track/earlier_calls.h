// SPDX-License-Identifier: MIT OR GPL-2.0
// The tasks that may hold a lock from before the hooks were attached. A task lets go of its locks before it
// returns to user mode, and a kernel thread before it sleeps to await work. Until then it is in doubt.
#pragma once

#include "bpf/abi/task_state.h"
#include "bpf/kernel/activity.h"
#include "bpf/track/state.h"

// By thread ID.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_earlier_call);
} lf_earlier_calls SEC(".maps");

struct task_struct___times {
  __u64 utime, gtime;
} __attribute__((preserve_access_index));

// The user registers tell most calls from the next, and user time the rest, so no hook is needed on the way
// out of the kernel. A virtual CPU adds to its user time within one call.
__noinline __u64 lf_mark_of_stay_in_kernel(__u64 task) {
  __u64 mark = LF_OF_TASK(task, start_time);
  if (lf_is_kernel_thread(task)) return mark;
  const struct task_struct___times* times = (void*)task;
  mark += BPF_CORE_READ(times, utime) - BPF_CORE_READ(times, gtime);
  const __u64 registers = lf_user_registers_of(task);
  for (__u32 i = 0; i < LF_SAVED_REGISTERS; i++)
    mark = ((mark << 5 | mark >> 59) ^ lf_word_or_zero(0, registers + i * sizeof(__u64))) *
           0x517cc1b727220a95ULL;
  return mark;
}

LF_INLINE int lf_may_await_work(__u32 state) {
  return (state & (LF_TASK_INTERRUPTIBLE | LF_TASK_NOLOAD)) != 0;
}

LF_INLINE __u32 lf_classes_it_may_hold(__u64 task) {
  const __u32 state = LF_OF_TASK(task, __state);
  if (lf_is_on_cpu(task)) return ~0U;
  if (state & LF_TASK_DEAD) return 0;
  if (!lf_may_await_work(state)) return ~LF_CPU_CLASSES;
  if (lf_is_kernel_thread(task)) return 0;
  const __u32 syscall = lf_is_in_32_bit_syscall(task) ? LF_NO_SYSCALL : lf_syscall_of(task);
  // No signal ends a wait for a grace period.
  return syscall == LF_SYS_FUTEX || lf_is_idling_syscall(syscall) ? 0 : ~(LF_CPU_CLASSES | LF_CALL_CLASSES);
}

// For a pass over all tasks, once the hooks are attached. Returns whether it is a kernel thread in doubt.
LF_INLINE int lf_note_earlier_call(__u64 task) {
  const __u32 tid = lf_tid_of(task);
  struct lf_earlier_call call = {lf_mark_of_stay_in_kernel(task), lf_switch_count(task), 0};
  call.classes = lf_classes_it_may_hold(task) & lf_watches.classes;
  if (!call.classes) return 0;
  if (bpf_map_update_elem(&lf_earlier_calls, &tid, &call, BPF_ANY) != 0)
    __sync_fetch_and_add(&lf_shared.overflows, 1);
  return lf_is_kernel_thread(task);
}

LF_INLINE struct lf_earlier_call* lf_earlier_call_of(__u32 tid) {
  struct lf_earlier_call* call = bpf_map_lookup_elem(&lf_earlier_calls, &tid);
  return call && call->classes ? call : 0;
}

// The classes of lock that a task may still hold from before.
__noinline __u32 lf_classes_in_doubt(__u64 task, int in_user_mode) {
  struct lf_earlier_call* call = lf_watches.notes_earlier_calls ? lf_earlier_call_of(lf_tid_of(task)) : 0;
  if (!call) return 0;
  if (in_user_mode || call->mark != lf_mark_of_stay_in_kernel(task)) call->classes = 0;
  if (call->switches != (__u32)lf_switch_count(task)) call->classes &= ~LF_CPU_CLASSES;
  return call->classes;
}
