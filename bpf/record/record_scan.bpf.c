// SPDX-License-Identifier: MIT OR GPL-2.0
// Passes over all tasks, for what causes no event. One, as a recording starts, marks those to follow and
// reports those that are already off the CPU with the filter true. The other reports the holds that are open.

static unsigned long long lf_scanned_task;
#define lf_subject() lf_scanned_task

#include "bpf/record/holds.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Only one scan runs, so these can be kept off the stack.
static struct lf_absent lf_absent;
static struct lf_sample lf_scanned;

// What lf_describe_task() finds for the current one.
LF_INLINE void lf_describe_scanned(struct lf_sample* sample, __u64 task) {
  lf_absent.tid = lf_user_tid(task);
  lf_absent.pid = lf_user_pid(task);
  sample->words[LF_PID_TID] = (__u64)lf_absent.pid << 32 | lf_absent.tid;
  sample->words[LF_CPU] = LF_OF_TASK(task, thread_info.cpu);
  sample->words[LF_GID_UID] =
      (__u64)LF_OF_TASK(task, real_cred, gid.val) << 32 | LF_OF_TASK(task, real_cred, uid.val);
  sample->words[LF_CGROUP] = lf_cgroup_id_of(task);
  sample->words[LF_COMM] = lf_comm_of(task);
  lf_describe_activity(sample, task);
}

SEC("?iter/task")
int lf_scan_task(struct bpf_iter__task* context) {
  struct lf_recording* recording = lf_get_recording();
  struct task_struct* const visited = context->task;
  if (!recording || !visited) return 0;
  const __u64 task = lf_scanned_task = lf_address_of(visited);
  const __u32 id = lf_tid_of(task);
  lf_follow_if_named(task);
  if (!lf_settings.off_cpu || !lf_is_target(task, id)) return 0;

  const __u64 switches = lf_switch_count(task);
  lf_absent.kept.state = lf_state_of(task);
  struct lf_sample* sample = __builtin_memset(&lf_scanned, 0, sizeof lf_scanned);
  lf_describe_absence(sample);
  lf_describe_scanned(sample, task);
  if (lf_absent.kept.state == LF_RUNNING || (LF_OF_TASK(task, __state) & LF_TASK_DEAD) ||
      !lf_is_wanted_cpu(sample->words[LF_CPU]) || !lf_keeps_absence(recording, sample, id)) {
    return 0;
  }

  lf_absent.time = bpf_ktime_get_ns();
  lf_absent.kept.throttle_clock = lf_throttle_clock_of(task);
  lf_absent.cpu = sample->words[LF_CPU];
  lf_describe_kept(&lf_absent.kept, task, sample);
  const long size = bpf_get_task_stack(visited, lf_absent.frames, sizeof lf_absent.frames, 0);
  lf_absent.depth = size > 0 ? (__u64)size / sizeof lf_absent.frames[0] : 0;
  // If it has run meanwhile, the context switches tell its story.
  if (lf_insert(&recording->away, id) || !lf_has_stayed_away(task, switches)) return 0;
  // With its buffer full, the kernel visits the task again.
  if (bpf_seq_write(context->meta->seq, &lf_absent, sizeof lf_absent) != 0) lf_remove(&recording->away, id);
  return 0;
}

// Describes the hold in that slot in lf_absent, if it is one to report.
__noinline int lf_find_open_hold(struct lf_row* row, __u32 slot) {
  if (!lf_watches.timed || !row || slot >= LF_SLOTS) return 0;
  const volatile struct lf_slot* hold = &row->slots[slot];
  const __u64 key = hold->key, since = hold->epoch, now = bpf_ktime_get_ns();
  // The task may be running, and have moved on between those reads.
  if (key == 0 || key != hold->key || since != hold->epoch || !lf_is_timed(lf_key_class(key))) return 0;
  if (since > now || now - since < lf_settings.shortest_hold || !lf_is_surely_held(key, since)) return 0;
  struct lf_sample* sample = __builtin_memset(&lf_scanned, 0, sizeof lf_scanned);
  lf_describe_scanned(sample, lf_subject());
  const __u32 cpu = sample->words[LF_CPU];
  if (!lf_is_wanted_cpu(cpu) || !lf_keeps_hold(sample, key, since, now)) return 0;
  lf_describe_hold(&lf_absent.kept, sample, key, cpu, slot);
  lf_absent.depth = 0;
  return 1;
}

SEC("?iter/task")
int lf_scan_holds(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u64 task = lf_scanned_task = lf_address_of(visited);
  if (!lf_is_target(task, lf_tid_of(task))) return 0;
  struct lf_row* row = lf_row_at(lf_find_row(task));
  for (__u32 slot = 0; row && slot < LF_SLOTS; slot++) {
    if (lf_find_open_hold(row, slot)) bpf_seq_write(context->meta->seq, &lf_absent, sizeof lf_absent);
  }
  if (!(lf_watches.timed & LF_CPU_CLASSES) || lf_state_of(task) != LF_RUNNING) return 0;
  const __u32 number = LF_OF_TASK(task, thread_info.cpu);
  struct lf_cpu* cpu = bpf_map_lookup_elem(&lf_cpus, &number);
  for (__u32 slot = 0; cpu && slot < LF_SLOTS; slot++) {
    if (lf_find_open_hold(&cpu->row, slot)) bpf_seq_write(context->meta->seq, &lf_absent, sizeof lf_absent);
  }
  return 0;
}
