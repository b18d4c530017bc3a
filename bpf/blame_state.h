// SPDX-License-Identifier: MIT OR GPL-2.0
// Blame's tables. They are preallocated and take no lock, since they change while tasks wait for locks.
#pragma once

#include "bpf/blame.h"
#include "bpf/lock_test.h"
#include "bpf/task_facts.h"

enum {
  LF_WAYS = 8,  // An entry lies anywhere in the cache line that its hash picks.
  LF_WAIT_BITS = 15,
  LF_QUEUE_BITS = 9,
  LF_QUEUES = 1 << LF_QUEUE_BITS,
  LF_QUEUE_LENGTH = (1 << 20) - 1,
};

struct lf_wait {
  __u64 address;  // As the tracepoint gave it, or 0 if there is no wait.
  __u64 since;
  struct lf_lock_id lock;
  __u32 ticket;  // 1 + the queue that it has joined, or 0.
  __u8 counts;   // If not, it is kept only to explain a holder.
  __u8 reads;
};

// A lock that the target waits for.
struct lf_queue {
  struct lf_lock_id lock;
  __u64 since;
  __u32 home;  // The CPU that reports on it, but for holders that run elsewhere.
};

struct lf_blame_cpu {
  struct lf_wait spin;
  __u64 running;
  __u64 last_tick;
  __u32 reporting;
  __u32 stack_wanted;
};

const volatile struct lf_blame_settings lf_blame_settings = {};
struct lf_blame_losses lf_losses = {};
__u64 lf_started, lf_stopped;

static __u64 lf_followed[LF_MAX_TASKS / 64];
static __u64 lf_waiting_tasks[1 << LF_WAIT_BITS] __attribute__((aligned(64)));
static struct lf_wait lf_waits[1 << LF_WAIT_BITS];
// A lock's tag and its count of waiters in one word, so that one compare-and-swap changes both.
static __u64 lf_queue_words[LF_QUEUES] __attribute__((aligned(64)));
static struct lf_queue lf_queues[LF_QUEUES];

LF_ARRAY(lf_blame_cpus, struct lf_blame_cpu);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4 << 20);
} lf_reports SEC(".maps");

LF_INLINE struct lf_blame_cpu* lf_blame_cpu(__u32 cpu) { return bpf_map_lookup_elem(&lf_blame_cpus, &cpu); }

LF_INLINE struct lf_blame_cpu* lf_here(void) { return lf_blame_cpu(bpf_get_smp_processor_id()); }

// The ring has a spinlock, and a wait for that one must not be reported through it.
LF_INLINE void* lf_reserve(const __u64 size) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu) return 0;
  cpu->reporting++;
  void* report = bpf_ringbuf_reserve(&lf_reports, size, 0);
  cpu->reporting--;
  return report;
}

LF_INLINE void lf_submit(void* report) { bpf_ringbuf_submit(report, BPF_RB_NO_WAKEUP); }

LF_INLINE struct lf_stack* lf_reserve_stack(enum lf_report report, __u64 subject, __u64 moment) {
  struct lf_stack* stack = lf_reserve(sizeof *stack);
  if (!stack) {
    __sync_fetch_and_add(&lf_losses.lost_reports, 1);
    return 0;
  }
  stack->report = report;
  stack->subject = subject;
  stack->moment = moment;
  return stack;
}

LF_INLINE __u32 lf_depth(long size) { return size > 0 ? (__u64)size / sizeof(__u64) : 0; }

LF_INLINE void lf_report_own_stack(void* context, enum lf_report report, __u64 subject, __u64 moment) {
  struct lf_stack* stack = lf_reserve_stack(report, subject, moment);
  if (!stack) return;
  stack->depth = lf_depth(bpf_get_stack(context, stack->frames, sizeof stack->frames, 0));
  lf_submit(stack);
}

// Keeps the compiler from dropping the mask that the verifier needs.
LF_INLINE __u64 lf_within(__u64 index, const __u64 size) {
  barrier_var(index);
  return index & (size - 1);
}

LF_INLINE __u32 lf_first_way(__u64 address, const int bits) {
  return lf_hash(address, bits) & ~(LF_WAYS - 1);
}

// The index of the task's sleeping wait, or -1.
__noinline int lf_find_wait(__u64 task) {
  const __u32 first = lf_first_way(task, LF_WAIT_BITS);
#pragma unroll
  for (__u32 way = 0; way < LF_WAYS; way++) {
    if (lf_waiting_tasks[first + way] == task) return first + way;
  }
  return -1;
}

LF_INLINE struct lf_wait* lf_wait_at(int index) { return &lf_waits[lf_within(index, 1 << LF_WAIT_BITS)]; }

LF_INLINE struct lf_wait* lf_wait_of(__u64 task) {
  const int index = lf_find_wait(task);
  return index >= 0 && lf_wait_at(index)->address ? lf_wait_at(index) : 0;
}

LF_INLINE __u32 lf_process_number(__u64 task) {
  return lf_number_of(BPF_CORE_READ((struct task_struct*)task, group_leader));
}

__noinline int lf_identify(struct lf_task_id* id, __u64 task) {
  if (!id) return 0;
  const struct cgroup___facts* cgroup = lf_cgroup_of(task);
  id->cgroup = BPF_CORE_READ(cgroup, kn, id);
  id->pid = lf_process_number(task);
  id->tid = lf_number_of((struct task_struct*)task);
  bpf_probe_read_kernel_str(id->comm, sizeof id->comm, (void*)task + LF_OFFSET(task_struct, comm));
  return 0;
}
