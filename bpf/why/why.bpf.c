// SPDX-License-Identifier: MIT OR GPL-2.0
// Looks at tasks and locks as they are. These programs are run by hand, and none is on another task's path.
#include "bpf/abi/why.h"

#include "bpf/kernel/locks.h"
#include "bpf/kernel/runtimes.h"
#include "bpf/track/channels.h"
#include "bpf/track/describe.h"
#include "bpf/track/unreported/find.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u64 lf_direct_map = 0;

// If there are any, a pass views only these.
__u64 lf_chosen_tasks[LF_CHOSEN_TASKS] = {};

// Only one program runs at a time.
struct lf_task_view lf_task_view = {};
struct lf_lock_view lf_lock_view = {};
struct lf_user_context lf_user_context = {};

// All but its stack.
LF_INLINE void lf_view(__u64 task) {
  struct lf_task_view* view = &lf_task_view;
  view->task = task;
  view->switches = lf_switch_count(task);
  view->stack_start = lf_saved_stack_pointer(task);
  view->stack_end = lf_user_registers_of(task);
  view->mm = (__u64)LF_OF_TASK(task, mm);
  view->runqueue = (__u64)lf_runqueue_of(task);
  view->off_cpu_ns = lf_time_off_cpu(task);
  view->runtime_ns = LF_OF_TASK(task, se.sum_exec_runtime);
  view->tid = lf_tid_of(task);
  view->process = LF_OF_TASK(task, tgid);
  view->own_tid = lf_own_number(task);
  view->kernel_state = LF_OF_TASK(task, __state);
  view->state = lf_state_of(task);
  view->is_target = lf_is_target(task, lf_tid_of(task));
  // A parent in vfork counts as frozen too, but is blocked.
  const int is_frozen =
      BPF_CORE_READ_BITFIELD_PROBED((struct task_struct*)task, frozen) && !lf_is_blocked(view->kernel_state);
  view->is_stopped = is_frozen || (view->kernel_state & (LF_TASK_STOPPED | LF_TASK_TRACED | LF_TASK_FROZEN));
  lf_find_old_unreported_wait(&view->unreported, task);
  static struct lf_stack_top top;
  view->cpu = LF_OF_TASK(task, thread_info.cpu);
  view->runtime = lf_runtime_of(lf_direct_map, task);
  view->channel.object = view->channel.end = 0;
  if (view->state == LF_SLEEPING) lf_find_sleepers_channel(&view->channel, &top, task);
  lf_identify(&view->id, task);
}

// An iterator can be given a thread ID, but before 6.12 it may then find only the leader of a process.
__noinline int lf_is_chosen(__u64 task) {
  for (int i = 0; i < LF_CHOSEN_TASKS && lf_chosen_tasks[i]; i++) {
    if (lf_chosen_tasks[i] == task) return 1;
  }
  return !lf_chosen_tasks[0];
}

SEC("iter/task")
int lf_view_tasks(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited || !lf_is_chosen(lf_address_of(visited)) || (visited->__state & LF_TASK_DEAD)) return 0;
  if (!lf_target.is_system_wide) lf_follow_if_named(lf_address_of(visited));
  lf_view(lf_address_of(visited));
  lf_take_stack_of(visited, &lf_task_view.stack);
  bpf_seq_write(context->meta->seq, &lf_task_view, sizeof lf_task_view);
  return 0;
}

// Describes a task that the pass did not visit, with no stack: BPF unwinds only those that it is handed.
SEC("raw_tp")
int lf_view_task(const __u64* arguments) {
  lf_view(arguments[0]);
  lf_describe_activity(&lf_task_view.stack, arguments[0], 1);
  lf_task_view.stack.depth = 0;
  return 0;
}

// (task, started, switches)
SEC("raw_tp")
int lf_is_still_asleep(const __u64* arguments) {
  const __u64 task = arguments[0];
  return LF_OF_TASK(task, start_time) == arguments[1] && lf_has_stayed_away(task, arguments[2]) &&
         lf_state_of(task) == LF_SLEEPING;
}

// (address, class)
SEC("raw_tp")
int lf_view_lock(const __u64* arguments) {
  const __u64 lock = arguments[0];
  const __u32 lock_class = arguments[1] % 32;
  const __u64 owner = LF_IS(lock_class, LF_OWNED_CLASSES) ? lf_owner(lock_class, lock) : 0;
  const __u64 readers = lock_class == LF_RWSEM_WRITE && !owner ? lf_holders(LF_RWSEM_READ, lock) : 0;
  lf_lock_view = (struct lf_lock_view){owner, readers};
  return owner != LF_NO_ANSWER && readers != LF_NO_ANSWER;
}

// (waiter, owner, traits), from its lf_unreported_wait for a futex.
SEC("raw_tp")
int lf_view_owner(const __u64* arguments) {
  lf_lock_view.owner = lf_owner_of_futex(arguments[0], arguments[1], arguments[2]);
  return 0;
}

SEC("raw_tp")
int lf_view_user_context(const __u64* arguments) {
  return lf_describe_user_context(&lf_user_context, arguments[0]);
}
