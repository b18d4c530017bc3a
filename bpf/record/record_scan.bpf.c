// SPDX-License-Identifier: MIT OR GPL-2.0
// Evaluates the filter for tasks other than the current one, for what causes no event of their own. One pass
// over all tasks, as a recording starts, marks those to follow and reports those that are already off the CPU
// with the filter true. Another reports the holds that are open. A hook reports holders that get their first
// waiter while they are off the CPU.
#include "bpf/abi/machine.h"
#include "bpf/kernel/types.h"

// By CPU, since none of these programs can migrate.
static __u64 lf_subjects[LF_MAX_CPUS];
#define lf_subject() lf_subjects[lf_within(bpf_get_smp_processor_id(), LF_MAX_CPUS)]

#include "bpf/record/holds.h"
#include "bpf/record/rings.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct lf_scan_scratch {
  struct lf_off_cpu_task away_task;
  struct lf_sample sample;
};

// Only one pass runs at a time, so they share one. The hook has one for each CPU.
static struct lf_scan_scratch lf_of_passes;

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct lf_scan_scratch);
} lf_of_hook SEC(".maps");

// The holders that the hook has reported, and whose stacks are yet to be sent.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u8);
} lf_stackless SEC(".maps");

// What lf_describe_task() finds for the current one.
LF_INLINE struct lf_sample* lf_describe_subject(struct lf_scan_scratch* scratch) {
  const __u64 task = lf_subject();
  struct lf_sample* sample = __builtin_memset(&scratch->sample, 0, sizeof scratch->sample);
  scratch->away_task.tid = lf_user_tid(task);
  scratch->away_task.pid = lf_user_pid(task);
  sample->words[LF_PID_TID] = (__u64)scratch->away_task.pid << 32 | scratch->away_task.tid;
  sample->words[LF_CPU] = LF_OF_TASK(task, thread_info.cpu);
  sample->words[LF_GID_UID] =
      (__u64)LF_OF_TASK(task, real_cred, gid.val) << 32 | LF_OF_TASK(task, real_cred, uid.val);
  sample->words[LF_CGROUP] = lf_cgroup_id_of(task);
  sample->words[LF_COMM] = lf_comm_of(task);
  lf_describe_activity(sample, task);
  return sample;
}

// Whether the subject is off the CPU with the filter true. If so it describes that, but for the stack.
LF_INLINE int lf_finds_interval(struct lf_scan_scratch* scratch, struct lf_recording* recording, __u32 id) {
  const __u64 task = lf_subject();
  struct lf_off_cpu_task* away_task = &scratch->away_task;
  away_task->kept.state = lf_state_of(task);
  struct lf_sample* sample = lf_describe_subject(scratch);
  lf_describe_off_cpu(sample);
  if (away_task->kept.state == LF_RUNNING || (LF_OF_TASK(task, __state) & LF_TASK_DEAD) ||
      !lf_is_wanted_cpu(sample->words[LF_CPU]) || !lf_keeps_interval(recording, sample, id)) {
    return 0;
  }
  away_task->time = bpf_ktime_get_ns();
  away_task->kept.throttle_clock = lf_throttle_clock_of(task);
  away_task->kept.flags = 0;
  away_task->cpu = sample->words[LF_CPU];
  away_task->depth = 0;
  lf_describe_kept(&away_task->kept, task, sample);
  return 1;
}

LF_INLINE void lf_take_stack(struct lf_off_cpu_task* away_task, struct task_struct* task) {
  const long size = bpf_get_task_stack(task, away_task->frames, sizeof away_task->frames, 0);
  away_task->depth = size > 0 ? (__u64)size / sizeof away_task->frames[0] : 0;
}

LF_INLINE void lf_take_late_stack(struct lf_off_cpu_task* away_task, struct task_struct* task) {
  away_task->kept.task = task->pid;
  away_task->kept.flags = LF_IS_ITS_STACK;
  lf_take_stack(away_task, task);
}

SEC("?iter/task")
int lf_scan_task(struct bpf_iter__task* context) {
  struct lf_recording* recording = lf_get_recording();
  struct task_struct* const visited = context->task;
  if (!recording || !visited) return 0;
  const __u64 task = lf_subject() = lf_address_of(visited);
  const __u32 id = lf_tid_of(task);
  lf_follow_if_named(task);
  if (!lf_settings.off_cpu || !lf_is_target(task, id)) return 0;

  const __u64 switches = lf_switch_count(task);
  struct lf_off_cpu_task* away_task = &lf_of_passes.away_task;
  if (!lf_finds_interval(&lf_of_passes, recording, id)) return 0;
  lf_take_stack(away_task, visited);
  // If it has run meanwhile, the context switches tell its story.
  if (lf_insert(&recording->away, id) || !lf_has_stayed_away(task, switches)) return 0;
  // With its buffer full, the kernel visits the task again.
  if (bpf_seq_write(context->meta->seq, away_task, sizeof *away_task) != 0) lf_remove(&recording->away, id);
  return 0;
}

// The record goes first, so that the holder's return cannot come before it.
LF_INLINE void lf_report_blocker(void* context, struct lf_scan_scratch* scratch,
                                 struct lf_recording* recording, __u32 id) {
  const __u64 switches = lf_switch_count(lf_subject());
  const __u8 nothing = 0;
  if (!lf_finds_interval(scratch, recording, id) ||
      bpf_map_update_elem(&lf_stackless, &id, &nothing, BPF_NOEXIST) != 0)
    return;
  scratch->away_task.kept.flags = LF_HAS_GOT_WAITER;
  if (lf_send_to(&lf_without_stack, context, recording, &scratch->away_task.kept,
                 sizeof scratch->away_task)) {
    lf_insert(&recording->away, id);
    if (lf_has_stayed_away(lf_subject(), switches)) return;
    lf_send_return(context, recording, (struct lf_return){.task = id, .state = LF_RUNNING, .unseen = 1});
  }
  bpf_map_delete_elem(&lf_stackless, &id);
}

// As a holder falls asleep, only a lock that the filter names can be watched for its first waiter. For any
// other, the waiter finds the holder as it leaves the CPU itself. This runs before lf_record_switch().
SEC("?tp_btf/sched_switch")
int lf_find_blocker(__u64* arguments) {
  const __u32 only = 0;
  struct lf_recording* recording = lf_get_recording();
  struct lf_scan_scratch* scratch = bpf_map_lookup_elem(&lf_of_hook, &only);
  struct task_struct* const next = (void*)arguments[2];
  if (!recording || !scratch) return 0;
  const __u32 coming = next->pid;
  if (lf_contains(&recording->away, coming) && bpf_map_delete_elem(&lf_stackless, &coming) == 0) {
    lf_take_late_stack(&scratch->away_task, next);
    lf_send_to(&lf_without_stack, arguments, recording, &scratch->away_task.kept, sizeof scratch->away_task);
  }

  const struct lf_wait* wait = recording->started ? lf_sleeping_wait_of(bpf_get_current_pid_tgid()) : 0;
  if (!wait || !LF_IS(wait->lock.lock_class % 32, LF_OWNED_CLASSES)) return 0;
  const __u64 owner = lf_owner(wait->lock.lock_class, wait->lock.address);
  if (!lf_is_kernel_address(owner) || owner == LF_NO_ANSWER) return 0;
  const __u32 id = lf_tid_of(owner);
  if (lf_contains(&recording->away, id) || !lf_is_target(owner, id)) return 0;
  const __u64 of_interrupted_pass = lf_subject();
  lf_subject() = owner;
  lf_report_blocker(arguments, scratch, recording, id);
  lf_subject() = of_interrupted_pass;
  return 0;
}

// For the holders that have not returned by the end.
SEC("?iter/task")
int lf_scan_stackless(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  struct lf_off_cpu_task* away_task = &lf_of_passes.away_task;
  if (!visited) return 0;
  const __u32 id = visited->pid;
  if (!bpf_map_lookup_elem(&lf_stackless, &id) || lf_is_on_cpu(lf_address_of(visited))) return 0;
  lf_take_late_stack(away_task, visited);
  bpf_seq_write(context->meta->seq, away_task, sizeof *away_task);
  return 0;
}

// Describes the hold in that slot in lf_of_passes, if it is one to report.
__noinline int lf_find_open_hold(struct lf_row* row, __u32 slot) {
  if (!lf_watches.timed || !row || slot >= LF_SLOTS) return 0;
  const volatile struct lf_slot* hold = &row->slots[slot];
  const __u64 key = hold->key, since = hold->epoch, now = bpf_ktime_get_ns();
  // The task may be running, and have moved on between those reads.
  if (key == 0 || key != hold->key || since != hold->epoch || !lf_is_timed(lf_key_class(key))) return 0;
  if (since > now || now - since < lf_settings.shortest_hold || !lf_is_surely_held(key, since)) return 0;
  struct lf_sample* sample = lf_describe_subject(&lf_of_passes);
  const __u32 cpu = sample->words[LF_CPU];
  if (!lf_is_wanted_cpu(cpu) || !lf_keeps_hold(sample, key, since, now)) return 0;
  lf_describe_hold(&lf_of_passes.away_task.kept, sample, key, cpu, slot);
  lf_of_passes.away_task.depth = 0;
  return 1;
}

SEC("?iter/task")
int lf_scan_holds(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u64 task = lf_subject() = lf_address_of(visited);
  struct lf_off_cpu_task* hold = &lf_of_passes.away_task;
  if (!lf_is_target(task, lf_tid_of(task))) return 0;
  struct lf_row* row = lf_row_at(lf_find_row(task));
  for (__u32 slot = 0; row && slot < LF_SLOTS; slot++) {
    if (lf_find_open_hold(row, slot)) bpf_seq_write(context->meta->seq, hold, sizeof *hold);
  }
  if (!(lf_watches.timed & LF_CPU_CLASSES) || lf_state_of(task) != LF_RUNNING) return 0;
  const __u32 number = LF_OF_TASK(task, thread_info.cpu);
  struct lf_cpu* cpu = bpf_map_lookup_elem(&lf_cpus, &number);
  for (__u32 slot = 0; cpu && slot < LF_SLOTS; slot++) {
    if (lf_find_open_hold(&cpu->row, slot)) bpf_seq_write(context->meta->seq, hold, sizeof *hold);
  }
  return 0;
}
