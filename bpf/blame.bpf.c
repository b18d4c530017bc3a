// SPDX-License-Identifier: MIT OR GPL-2.0
// Blame's programs. These ones pass over all tasks, for what causes no event: waits that began before we
// attached or have not ended, and holders that do not wake.
#include "bpf/blame_holders.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// One reader runs them, one after the other.
static union {
  struct lf_sleeper sleeper;
  struct lf_stack stack;
  struct lf_tally tally;
} lf_scratch;

SEC("iter/task")
int lf_find_targets(struct bpf_iter__task* context) {
  if (!context->task) return 0;
  const __u64 task = lf_address_of(context->task);
  const __u32 process = lf_process_number(task);
  for (__u32 i = 0; i < LF_MAX_BLAMED_PROCESSES && i < lf_blame_settings.process_count; i++) {
    if (lf_blame_settings.processes[i] == process) lf_insert(lf_followed, lf_global_process(task));
  }
  return 0;
}

SEC("iter/task")
int lf_find_sleepers(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u64 task = lf_address_of(visited);
  struct lf_sleeper* sleeper = &lf_scratch.sleeper;
  sleeper->report = LF_SLEEPER;
  sleeper->task = task;
  sleeper->moment = lf_switch_count(task);
  const __u64 top = BPF_CORE_READ((struct task_struct___facts*)task, thread.sp);
  // A stack too shallow to read this much of has no room for a wait.
  if (lf_is_on_cpu(task) || LF_UNREADABLE(sleeper->words, top)) return 0;
  bpf_get_task_stack(visited, sleeper->callers, sizeof sleeper->callers, 0);
  bpf_seq_write(context->meta->seq, sleeper, sizeof *sleeper);
  return 0;
}

SEC("iter/task")
int lf_find_marked(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u64 task = lf_address_of(visited);
  if (lf_marked[lf_hash(task, LF_MARK_BITS)] != task) return 0;
  struct lf_stack* stack = &lf_scratch.stack;
  stack->report = LF_HOLDER_STACK;
  stack->subject = task;
  stack->moment = lf_switch_count(task);
  stack->depth = lf_depth(bpf_get_task_stack(visited, stack->frames, sizeof stack->frames, 0));
  if (lf_has_stayed_away(task, stack->moment)) bpf_seq_write(context->meta->seq, stack, sizeof *stack);
  return 0;
}

SEC("iter/task")
int lf_find_unfinished(struct bpf_iter__task* context) {
  if (!context->task) return 0;
  const __u64 task = lf_address_of(context->task);
  const struct lf_wait* wait = lf_wait_of(task);
  if (!wait || !wait->counts || wait->since + lf_blame_settings.over >= lf_stopped) return 0;
  struct lf_tally* tally = &lf_scratch.tally;
  lf_open_tally(tally, wait, task);
  lf_add_to_tally(tally, wait, lf_stopped);
  tally->unfinished = 1;
  bpf_seq_write(context->meta->seq, tally, sizeof *tally);
  return 0;
}
