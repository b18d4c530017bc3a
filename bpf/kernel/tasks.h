// SPDX-License-Identifier: MIT OR GPL-2.0
// What any task's own words say: its numbers, its cgroup, whether it runs, and why not.
#pragma once

#include "bpf/abi/machine.h"
#include "bpf/abi/task_state.h"
#include "bpf/kernel/types.h"

// The variable keeps CO-RE from relocating any member that `task` is spelled with.
#define LF_OF_TASK(task, ...)                                \
  ({                                                         \
    const struct task_struct* const lf_task = (void*)(task); \
    BPF_CORE_READ(lf_task, __VA_ARGS__);                     \
  })

// As a number. The verifier allows no arithmetic on a pointer whose type it knows.
LF_INLINE __u64 lf_address_of(const struct task_struct* task) {
  __u64 address;
  bpf_probe_read_kernel(&address, sizeof address, &task);
  return address;
}

// The kernel's own number for it.
LF_INLINE __u32 lf_tid_of(__u64 task) { return LF_OF_TASK(task, pid); }

// A task's number in a PID namespace, or 0 if it lives outside.
LF_INLINE __u64 lf_number_in(__u64 task, const volatile struct lf_pid_namespace* space) {
  const struct pid* pid = LF_OF_TASK(task, thread_pid);
  if (BPF_CORE_READ(pid, level) < space->level) return 0;
  const struct upid* number =
      (void*)pid + LF_OFFSET(pid, numbers) + space->level * bpf_core_type_size(struct upid);
  if (space->address && (__u64)BPF_CORE_READ(number, ns) != space->address) return 0;
  return (__u32)BPF_CORE_READ(number, nr);
}

LF_INLINE __u64 lf_process_number_in(__u64 task, const volatile struct lf_pid_namespace* space) {
  return lf_number_in((__u64)LF_OF_TASK(task, group_leader), space);
}

// A task's number in its own namespace, which is what a futex holds.
LF_INLINE __u32 lf_own_number(__u64 task) {
  const struct lf_pid_namespace own = {0, LF_OF_TASK(task, thread_pid, level)};
  return lf_number_in(task, &own);
}

// The namespace that a task has at that level.
LF_INLINE const struct pid_namespace* lf_pid_namespace_of(__u64 task, __u32 level) {
  const struct upid* own =
      (void*)LF_OF_TASK(task, thread_pid) + LF_OFFSET(pid, numbers) + level * bpf_core_type_size(struct upid);
  return BPF_CORE_READ(own, ns);
}

// The task with that number in the namespace that `member` has at that level, or 0.
__noinline __u64 lf_find_task(__u64 member, __u32 level, __u32 number) {
  enum { MAX_LEVELS = 4, SLOTS = 64, IS_NODE = 2 };
  const struct lf_pid_namespace space = {0, level};
  const struct pid_namespace* numbers = lf_pid_namespace_of(member, level);
  __u64 entry = (__u64)BPF_CORE_READ(numbers, idr.idr_rt.xa_head);
  for (int i = 0; i < MAX_LEVELS && (entry & 3) == IS_NODE; i++) {
    const struct xa_node* node = (void*)(entry - IS_NODE);
    const __u64 slot = (number >> BPF_CORE_READ(node, shift) % 32) % SLOTS;
    entry = lf_word_or_zero(0, (__u64)node + LF_OFFSET(xa_node, slots) + slot * sizeof(__u64));
  }
  const __u64 link = lf_is_kernel_address(entry) ? lf_word_or_zero(0, entry + LF_OFFSET(pid, tasks)) : 0;
  const __u64 task = link - LF_OFFSET(task_struct, pid_links);
  return link && lf_number_in(task, &space) == number ? task : 0;
}

// It differs for each program that any process has run.
LF_INLINE __u64 lf_program_of(__u64 task) {
  return LF_OF_TASK(task, group_leader, start_time) + LF_OF_TASK(task, self_exec_id);
}

LF_INLINE struct file* lf_file_of(__u64 task, __u32 descriptor) {
  const struct fdtable* table = LF_OF_TASK(task, files, fdt);
  if (!table || descriptor >= BPF_CORE_READ(table, max_fds)) return 0;
  return (void*)lf_word_or_zero(0, (__u64)BPF_CORE_READ(table, fd) + descriptor * sizeof(__u64));
}

LF_INLINE __u64 lf_comm_of(__u64 task) { return task + LF_OFFSET(task_struct, comm); }

LF_INLINE __u64 lf_cgroup_id_of(__u64 task) { return LF_OF_TASK(task, cgroups, dfl_cgrp, kn, id); }

// Whether it is in one of these or below it.
LF_INLINE int lf_is_in_cgroups(__u64 task, const volatile __u64* ids, __u32 count, const __u32 most) {
  enum { DEEPEST = 32 };
  const struct cgroup* cgroup = LF_OF_TASK(task, cgroups, dfl_cgrp);
  for (int depth = 0; depth < DEEPEST && cgroup; depth++) {
    const __u64 id = BPF_CORE_READ(cgroup, kn, id);
    for (__u32 i = 0; i < most && i < count; i++) {
      if (id == ids[i]) return 1;
    }
    cgroup = BPF_CORE_READ(cgroup, self.parent);
  }
  return 0;
}

// For a task that is being woken: whether it has a signal that ends its kind of sleep.
LF_INLINE int lf_is_woken_by_signal(__u64 task) {
  enum { SIGKILL_BIT = 1 << 8 };
  const __u32 state = LF_OF_TASK(task, __state);
  const __u64 own = LF_OF_TASK(task, pending.signal.sig[0]);
  if (!(state & LF_TASK_INTERRUPTIBLE)) return (state & LF_TASK_WAKEKILL) && (own & SIGKILL_BIT);
  return ((own | LF_OF_TASK(task, signal, shared_pending.signal.sig[0])) &
          ~LF_OF_TASK(task, blocked.sig[0])) != 0;
}

LF_INLINE int lf_is_on_cpu(__u64 task) {
  return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct*)task, on_cpu);
}

// Why a task that could run does not.
LF_INLINE enum lf_task_state lf_runnable_state(__u64 task) {
  // Since 6.18 (e1fad12dcb66) a task in a throttled group runs on until it leaves the kernel, and is then
  // marked.
  if (LF_HAS(task_struct, throttled)) return LF_OF_TASK(task, throttled) ? LF_THROTTLED : LF_PREEMPTED;
  if (!LF_HAS(cfs_rq, throttle_count)) return LF_PREEMPTED;
  return LF_OF_TASK(task, se.cfs_rq, throttle_count) > 0 ? LF_THROTTLED : LF_PREEMPTED;
}

__noinline int lf_state_of(__u64 task) {
  if (lf_is_on_cpu(task)) return LF_RUNNING;
  const int is_delayed = LF_HAS(task_struct, se.sched_delayed) && LF_OF_TASK(task, se.sched_delayed);
  const __u64 blocked_on = LF_HAS(task_struct, blocked_on) ? (__u64)LF_OF_TASK(task, blocked_on) : 0;
  const int on_rq = BPF_CORE_READ_BITFIELD_PROBED((struct task_struct*)task, on_rq);
  return lf_could_run(LF_OF_TASK(task, __state), on_rq, is_delayed, blocked_on) ? lf_runnable_state(task)
                                                                                : LF_SLEEPING;
}

// The state of the current task, from the arguments of sched_switch: (preempt, prev, next, prev_state).
LF_INLINE enum lf_task_state lf_state_on_leaving(const __u64* arguments) {
  return (__u8)arguments[0] || (__u32)arguments[3] == 0 ? lf_runnable_state(bpf_get_current_task())
                                                        : LF_SLEEPING;
}

// The run queue of the CPU that a task last ran on, or 0.
LF_INLINE struct rq* lf_runqueue_of(__u64 task) {
  return LF_HAS(task_struct, se.cfs_rq) ? LF_OF_TASK(task, se.cfs_rq, rq) : 0;
}

// How long ago it last ran. The scheduler notes that by a clock that stands still on an idle CPU, so the rest
// comes from our own CPU's. 0 if it is not known, as when the task has been moved to another CPU since.
LF_INLINE __u64 lf_time_off_cpu(__u64 task) {
  const struct rq *theirs = lf_runqueue_of(task), *ours = lf_runqueue_of(bpf_get_current_task());
  const __u64 last_run = LF_OF_TASK(task, se.exec_start);
  if (!theirs || !last_run || lf_is_on_cpu(task)) return 0;
  const __s64 idle = BPF_CORE_READ(ours, clock) - BPF_CORE_READ(theirs, clock);
  const __s64 length = BPF_CORE_READ(theirs, clock_task) - last_run + (idle > 0 ? idle : 0);
  return length > 0 ? length : 0;
}

// It changes whenever the task has run.
LF_INLINE __u64 lf_switch_count(__u64 task) { return LF_OF_TASK(task, nvcsw) + LF_OF_TASK(task, nivcsw); }

// Whether it has been off the CPU since it had this count.
LF_INLINE int lf_has_stayed_away(__u64 task, __u64 switches) {
  return !lf_is_on_cpu(task) && lf_switch_count(task) == switches;
}
