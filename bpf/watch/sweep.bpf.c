// SPDX-License-Identifier: MIT OR GPL-2.0
// All that watch runs while nothing stalls. Its cost is that of the cache misses for each idle task, so it
// reads little of one.
#include "bpf/abi/sweep.h"

#include "bpf/track/target.h"
#include "bpf/track/unreported/find.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 lf_least_off_cpu_ns = 0;
// The functions in which a lock's waiters sleep all lie between these.
const volatile __u64 lf_lock_code_start = 0, lf_lock_code_end = 0;

// As in mutex_lock_interruptible(). The word may be left from an earlier call.
__noinline int lf_has_lock_code_on_stack(__u64 task) {
  static __u64 words[LF_STACK_WORDS];
  if (LF_UNREADABLE(words, lf_saved_stack_pointer(task))) return 0;
  const __u64 start = lf_lock_code_start, size = lf_lock_code_end - start;
  for (int i = 0; i < LF_STACK_WORDS; i++) {
    if (words[i] - start < size) return 1;
  }
  return 0;
}

LF_INLINE int lf_may_sleep_for_lock(struct task_struct* task, __u32 state) {
  if (!(state & LF_TASK_INTERRUPTIBLE)) return lf_is_blocked(state);
  const __u64 syscall = lf_syscall_register_of(task);
  if (lf_is_idling_syscall(syscall)) return 0;
  if (syscall != LF_SYS_FUTEX)
    return lf_may_be_unreported_wait(state, syscall) || lf_has_lock_code_on_stack(lf_address_of(task));
  const struct pt_regs* registers = (void*)bpf_task_pt_regs(task);
  const struct lf_futex_call call = {LF_ARGUMENTS_IN(*registers), 0, 0};
  return lf_may_wait_for_lock(&call);
}

SEC("iter/task")
int lf_sweep(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited) return 0;
  const __u32 state = visited->__state;
  if (state != 0 && !lf_may_sleep_for_lock(visited, state)) return 0;

  const __u64 task = lf_address_of(visited);
  struct lf_swept_task swept = {
      .task = task, .switches = lf_switch_count(task), .off_cpu_ns = lf_time_off_cpu(task)};
  const int is_of_interest =
      lf_is_on_cpu(task) || (swept.off_cpu_ns >= lf_least_off_cpu_ns && lf_state_of(task) == LF_SLEEPING);
  if (!is_of_interest) return 0;
  // No hook follows forks, and a number may have gone to another task.
  if (!lf_target.is_system_wide) lf_set_followed(visited->pid, lf_is_task_named(task));
  if (!lf_is_target(task, visited->pid)) return 0;
  swept.stack_end = lf_user_registers_of(task);
  if (swept.off_cpu_ns) bpf_get_task_stack(visited, swept.callers, sizeof swept.callers, 0);
  swept.tid = lf_user_tid(task);
  swept.pid = lf_user_pid(task);
  swept.cpu = visited->thread_info.cpu;
  swept.is_kernel_thread = lf_is_kernel_thread(task);
  bpf_seq_write(context->meta->seq, &swept, sizeof swept);
  return 0;
}
