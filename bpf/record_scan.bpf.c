// SPDX-License-Identifier: MIT OR GPL-2.0
// One pass over all tasks as a recording starts. It marks those to follow, and reports those that are
// already off the CPU with the filter true: a holder that never wakes causes no event.

static unsigned long long lf_scanned_task;
#define lf_subject() lf_scanned_task

#include "bpf/record_tasks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___scan {
  struct thread_info___scan {
    __u32 cpu;
  } thread_info;
  struct cred___scan {
    struct {
      __u32 val;
    } uid, gid;
  } * real_cred;
};

#pragma clang attribute pop

// Keyed by an ID and its lf_wanted.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, __u32);
  __type(value, __u8);
} lf_wanted SEC(".maps");

// Only one scan runs, so these can be kept off the stack.
static struct lf_absent lf_absent;
static struct lf_sample lf_scanned;

LF_INLINE int lf_is_wanted(__u32 key) { return bpf_map_lookup_elem(&lf_wanted, &key) != 0; }

// What lf_describe_task() finds for the current one.
LF_INLINE void lf_describe_scanned(struct lf_sample* sample) {
  const struct task_struct___scan* task = (void*)lf_scanned_task;
  const struct cgroup___facts* cgroup = lf_cgroup_of(lf_scanned_task);
  sample->words[LF_PID_TID] = (__u64)lf_absent.pid << 32 | lf_absent.tid;
  sample->words[LF_CPU] = BPF_CORE_READ(task, thread_info.cpu);
  sample->words[LF_GID_UID] =
      (__u64)BPF_CORE_READ(task, real_cred, gid.val) << 32 | BPF_CORE_READ(task, real_cred, uid.val);
  sample->words[LF_CGROUP] = BPF_CORE_READ(cgroup, kn, id);
  sample->words[LF_COMM] = lf_scanned_task + LF_OFFSET(task_struct, comm);
}

SEC("iter/task")
int lf_scan_task(struct bpf_iter__task* context) {
  struct lf_recording* recording = lf_get_recording();
  struct task_struct* const visited = context->task;
  if (!recording || !visited) return 0;
  lf_scanned_task = (__u64)visited;
  const struct task_struct___facts* task = (void*)visited;
  const __u32 id = BPF_CORE_READ(task, pid);
  lf_absent.tid = lf_recorded_number(visited);
  lf_absent.pid = lf_recorded_number(BPF_CORE_READ(visited, group_leader));
  if (lf_is_wanted(LF_WANTED_THREAD | lf_absent.tid) || lf_is_wanted(LF_WANTED_PROCESS | lf_absent.pid)) {
    lf_insert(recording->followed, id);
  }
  if (!lf_settings.off_cpu || !lf_is_followed(recording, id)) return 0;

  const __u64 switches = lf_switch_count(lf_scanned_task);
  const __u32 sleep_state = BPF_CORE_READ(task, __state);
  struct lf_sample* sample = __builtin_memset(&lf_scanned, 0, sizeof lf_scanned);
  lf_describe_absence(sample);
  lf_describe_scanned(sample);
  if (lf_is_on_cpu(lf_scanned_task) || (sleep_state & LF_TASK_DEAD) ||
      !lf_is_wanted_cpu(sample->words[LF_CPU]) || !lf_is_in_wanted_cgroup(lf_scanned_task)) {
    return 0;
  }
  const enum lf_truth verdict = lf_verdict(sample);
  if (verdict == LF_UNKNOWN) __sync_fetch_and_add(&recording->undecided_switches, 1);
  if (verdict != LF_TRUE) return 0;

  lf_absent.time = bpf_ktime_get_ns();
  lf_absent.cpu = sample->words[LF_CPU];
  lf_absent.kept.state = sleep_state == 0 ? lf_runnable_state(lf_scanned_task) : LF_SLEEPING;
  lf_describe_kept(&lf_absent.kept, lf_scanned_task, sample);
  const long size = bpf_get_task_stack(visited, lf_absent.frames, sizeof lf_absent.frames, 0);
  lf_absent.depth = size > 0 ? (__u64)size / sizeof lf_absent.frames[0] : 0;
  // If it has run meanwhile, the context switches tell its story.
  if (lf_insert(recording->away, id) || !lf_has_stayed_away(lf_scanned_task, switches)) return 0;
  // With its buffer full, the kernel visits the task again.
  if (bpf_seq_write(context->meta->seq, &lf_absent, sizeof lf_absent) != 0) lf_remove(recording->away, id);
  return 0;
}
