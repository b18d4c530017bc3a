// SPDX-License-Identifier: MIT OR GPL-2.0
// What blame's programs share, and how they report.
#pragma once

#include "bpf/abi/blame.h"
#include "bpf/kernel/objects.h"
#include "bpf/track/target.h"

// One run of one CPU's timer.
struct lf_tick {
  __u64 time, elapsed;
  __u64 number;
  __u64 stride;  // Locks that have had waiters for long are sampled at only one tick in this many.
  __u64 turns;   // A bit in every `stride`.
  __u64 sampled_sets;
  __u64 in_kernel;
  __u64 entry;
  struct lf_lock_sample sample;  // Of that contended lock.
};

struct lf_blame_cpu {
  __u64 running;            // Its task, where hooks keep holds.
  __u64 unreported_spin;    // Waiting for spinlocks that is too little for a sample so far.
  __u64 stacks_counted_at;  // The start of the period in which it took `stacks` of absences.
  __u32 stacks;
  __u32 is_reporting;
  __u64 wants_stack;
  struct lf_tick tick;  // The latest. It would not fit on the stack.
};

const volatile struct lf_blame_settings lf_blame_settings = {};
struct lf_blame_control lf_control = {};

LF_ARRAY(lf_blame_cpus, struct lf_blame_cpu);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4 << 20);
} lf_reports SEC(".maps");

LF_INLINE struct lf_blame_cpu* lf_blame_cpu(__u32 cpu) { return bpf_map_lookup_elem(&lf_blame_cpus, &cpu); }

LF_INLINE struct lf_blame_cpu* lf_here(void) { return lf_blame_cpu(bpf_get_smp_processor_id()); }

// The ring has a spinlock, and a wait for that one must not be reported through it.
LF_INLINE void* lf_try_reserve(const __u64 size) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu) return 0;
  cpu->is_reporting++;
  void* report = bpf_ringbuf_reserve(&lf_reports, size, 0);
  cpu->is_reporting--;
  return report;
}

LF_INLINE void* lf_reserve(const __u64 size) {
  void* report = lf_try_reserve(size);
  if (!report) __sync_fetch_and_add(&lf_control.lost_reports, 1);
  return report;
}

LF_INLINE void lf_submit(void* report) { bpf_ringbuf_submit(report, BPF_RB_NO_WAKEUP); }

// Only user space can start the timers, so the first wait after a lull wakes it.
__noinline int lf_note_waits(void) {
  if (lf_control.has_waits || __sync_lock_test_and_set(&lf_control.has_waits, 1)) return 0;
  __u64* alarm = lf_try_reserve(sizeof *alarm);
  if (!alarm) return 0;  // Then it is busy anyway.
  *alarm = LF_ALARM;
  bpf_ringbuf_submit(alarm, BPF_RB_FORCE_WAKEUP);
  return 0;
}

LF_INLINE __u64 lf_depth(long size) { return size > 0 ? (__u64)size / sizeof(__u64) : 0; }

LF_INLINE void lf_take_own_stack(void* context, struct lf_frames* stack) {
  stack->depth = lf_depth(bpf_get_stack(context, stack->addresses, sizeof stack->addresses, 0));
}

LF_INLINE void lf_report_running_stack(void* context, __u64 time) {
  struct lf_running_stack* report = lf_reserve(sizeof *report);
  if (!report) return;
  report->report = LF_RUNNING_STACK;
  report->tid = bpf_get_current_pid_tgid();
  report->time = time;
  lf_take_own_stack(context, &report->stack);
  lf_submit(report);
}

__noinline int lf_identify(struct lf_task_id* id, __u64 task) {
  if (!id) return 0;
  id->cgroup = lf_cgroup_id_of(task);
  id->pid = lf_user_pid(task);
  id->tid = lf_user_tid(task);
  bpf_probe_read_kernel_str(id->comm, sizeof id->comm, (void*)lf_comm_of(task));
  return 0;
}
