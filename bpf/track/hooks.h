// SPDX-License-Identifier: MIT OR GPL-2.0
// The hooks that keep the tables of holds and of waits. The loader picks the few that are needed.
#pragma once

#include "bpf/kernel/objects.h"
#include "bpf/track/earlier_calls.h"
#include "bpf/track/old_waits.h"
#include "bpf/track/percpu_readers.h"
#include "bpf/track/shortcut.h"
#include "bpf/track/timed_holds.h"

// Takes count only once every hook is attached: a task inside a function while its trampoline is
// replaced never runs the exit hook, and would seem to be there for ever.
__u32 lf_armed;

// As a number. The context has it as a typed pointer, on which the verifier allows no arithmetic.
LF_INLINE __u64 lf_first_argument(void* context) {
  __u64 argument;
  bpf_get_func_arg(context, 0, &argument);
  return argument;
}

// Lock functions return a bool, 0 or 1, or an error, so the low byte tells.
LF_INLINE int lf_returned_true(void* context) {
  __u64 result = 0;
  bpf_get_func_ret(context, &result);
  return (__u8)result != 0;
}

LF_INLINE int lf_update(void* context, const int lock_class, __u64 lock, const int taking, const int copy) {
  if (lf_is_timed(lock_class)) return lf_update_timed(context, lock_class, lock, taking, copy);
  return taking ? lf_take(lock_class, lock, copy) : lf_drop(lock_class, lock, copy);
}

LF_INLINE int lf_note_spin_holder(__u64 watch, const int taking) {
  lf_shared.spin_holders[watch].cpu = taking ? bpf_get_smp_processor_id() + 1 : 0;
  return 0;
}

// The body of each hook on a lock function.
LF_INLINE int lf_on_lock_function(__u64* arguments, const int lock_class, const int taking, const int copy) {
  if (lock_class == LF_RCU_WRITE) return lf_update(arguments, lock_class, LF_RCU_ADDRESS, taking, copy);
  const __u64 shortcut =
      LF_IS(lock_class, LF_SHORTCUT_CLASSES | LF_BIT(LF_SPIN)) ? lf_watches.of_class[lock_class].shortcut : 0;
  if (lock_class == LF_SPIN && shortcut > LF_FOR_ALL_LOCKS)
    return arguments[0] == shortcut ? lf_note_spin_holder(0, taking) : 0;
  if (shortcut > LF_FOR_ALL_LOCKS) {
    if (arguments[0] != shortcut || lf_update_by_shortcut(lock_class, 0, taking)) return 0;
    lf_update_after_shortcut(lf_watches.of_class[lock_class].shortcut_key, taking);
    return 0;
  }
  if (lock_class != LF_SPIN && shortcut) {
    __builtin_assume(arguments != 0);
    if (lf_update_by_shortcut(lock_class, arguments, taking)) return 0;
    lf_update_after_shortcut(lf_key(lock_class, lf_first_argument(arguments)), taking);
    return 0;
  }
  __u64 lock;
  if (lf_watches_all(lock_class)) {
    lock = lf_first_argument(arguments);
  } else {
    const __u64 watch = lf_watch_of(lock_class, arguments[0]);
    if (watch >= LF_NOT_WATCHED) return 0;
    if (lock_class == LF_SPIN && !lf_is_timed(LF_SPIN)) return lf_note_spin_holder(watch, taking);
    lock = lf_watches.of_class[lock_class].locks[watch];
  }
  return lf_update(arguments, lock_class, lock, taking, copy);
}

#define LF_PROGRAM(point, function, name, condition, taking, lock_class, copy)         \
  SEC("?" point "/" #function) int name##_##copy(__u64* arguments) {                   \
    return (condition) ? lf_on_lock_function(arguments, lock_class, taking, copy) : 0; \
  }
#define LF_COPIES(...) LF_PROGRAM(__VA_ARGS__, 0) LF_PROGRAM(__VA_ARGS__, 1)

// The owner word tells whether a lock is held yet, but not since when, so timing it takes the costlier exit
// hook.
#define LF_HOOK_ENTER(f, name, c)                                            \
  LF_COPIES("fentry", f, name, !LF_IS(c, LF_CALL_CLASSES) || lf_armed, 1, c) \
  LF_COPIES("fexit", f, name##_returned, lf_is_timed(c), 1, c)
#define LF_HOOK_TAKE(f, name, c) LF_COPIES("fexit", f, name, 1, 1, c)
#define LF_HOOK_TAKE_IF_ZERO(f, name, c) LF_COPIES("fexit", f, name, !lf_returned_true(arguments), 1, c)
#define LF_HOOK_TAKE_IF_TRUE(f, name, c) LF_COPIES("fexit", f, name, lf_returned_true(arguments), 1, c)
#define LF_HOOK_DROP(f, name, c) LF_COPIES("fentry", f, name, 1, 0, c)
#define LF_HOOK_LEAVE(f, name, c) LF_COPIES("fexit", f, name, 1, 0, c)
#define LF_HOOK_USE(f, name, c)
#define LF_HOOK_USE_SECOND(f, name, c)
#define LF_HOOK(function, lock_class, action, ...) \
  LF_HOOK_##action(function, function##_##lock_class##_##action, LF_##lock_class)

LF_LOCK_FUNCTIONS(LF_HOOK)

LF_INLINE int lf_update_if_watched(void* context, const int lock_class, __u64 lock, const int taking,
                                   const int copy) {
  if (!LF_IS(lock_class, lf_watches.classes)) return 0;
  if (!lf_watches_all(lock_class) && lf_watch_of(lock_class, lock) == LF_NOT_WATCHED) return 0;
  return lf_update(context, lock_class, lock, taking, copy);
}

// The tracepoints' arguments are (mm, [memcg path,] write[, success]).
LF_INLINE int lf_on_mmap_lock(const volatile __u64* arguments, const int taking, const int copy) {
  const __u64 lock = lf_mmap_lock_in(arguments[0]);
  __u64 writes, succeeded = 1;
  if (lf_watches.mmap_flags_at == 1) {
    writes = arguments[1];
    if (taking) succeeded = arguments[2];
    barrier_var(writes);
  } else {
    writes = arguments[2];
    if (taking) succeeded = arguments[3];
  }
  if (!succeeded) return 0;
  void* const context = (void*)arguments;
  if (writes) return lf_update_if_watched(context, LF_MMAP_WRITE, lock, taking, copy);
  // A downgrade shows as a read with no end to the write. The owner word then disproves that, but gives no
  // time.
  if (taking && lf_is_timed(LF_MMAP_WRITE) &&
      lf_latest_slot(lf_row_at(lf_find_row(bpf_get_current_task())), lf_key(LF_MMAP_WRITE, lock)) >= 0) {
    lf_update_timed(context, LF_MMAP_WRITE, lock, 0, copy);
  }
  return lf_update_if_watched(context, LF_MMAP_READ, lock, taking, copy);
}

#define LF_MMAP_HOOKS(copy)                                                                        \
  SEC("?raw_tp/mmap_lock_acquire_returned")                                                        \
  int lf_mmap_taken_##copy(const __u64* arguments) { return lf_on_mmap_lock(arguments, 1, copy); } \
  SEC("?raw_tp/mmap_lock_released")                                                                \
  int lf_mmap_released_##copy(const __u64* arguments) { return lf_on_mmap_lock(arguments, 0, copy); }

LF_MMAP_HOOKS(0)
LF_MMAP_HOOKS(1)

SEC("?raw_tp/sched_switch")
int lf_percpu_switch(void) {
  struct lf_cpu* cpu = lf_this_cpu();
  if (!cpu) return 0;
  lf_start_counting(cpu);
  LF_EACH_PERCPU_LOCK(which) lf_settle_percpu_depth(which, 0, LF_DEEPEST);
  cpu->switches++;
  return 0;
}

// Run by hand on each CPU once the hooks are attached, since a busy CPU may not switch for long.
SEC("?raw_tp")
int lf_percpu_start(void) {
  struct lf_cpu* cpu = lf_this_cpu();
  if (cpu) lf_start_counting(cpu);
  return 0;
}

#define LF_PERCPU_HOOKS(copy)                                                              \
  SEC("?fexit/__percpu_down_read")                                                         \
  int lf_percpu_woken_##copy(__u64* arguments) {                                           \
    return lf_returned_true(arguments)                                                     \
               ? lf_correct_percpu_depth(lf_first_argument(arguments), LF_WOKEN_AS_READER) \
               : 0;                                                                        \
  }                                                                                        \
  SEC("?fentry/percpu_up_write")                                                           \
  int lf_percpu_waking_##copy(__u64* arguments) {                                          \
    return lf_correct_percpu_depth(lf_first_argument(arguments), LF_STARTS_WAKING);        \
  }                                                                                        \
  SEC("?fexit/percpu_up_write")                                                            \
  int lf_percpu_woke_##copy(__u64* arguments) {                                            \
    return lf_correct_percpu_depth(lf_first_argument(arguments), LF_HAS_WOKEN);            \
  }

LF_PERCPU_HOOKS(0)
LF_PERCPU_HOOKS(1)

LF_INLINE void lf_start_wait(struct lf_wait* wait) {
  if (!lf_watches.contended || (wait->classes & LF_CPU_CLASSES)) return;
  wait->since = bpf_ktime_get_ns();
  lf_join_contended(wait);
}

SEC("?raw_tp/contention_begin")
int lf_wait_begins(const __u64* arguments) {
  struct lf_wait* wait = lf_open_wait(bpf_get_current_pid_tgid(), arguments[0], arguments[1]);
  if (!wait) return 0;
  lf_start_wait(wait);
  lf_publish_wait(wait, arguments[0]);
  return 0;
}

SEC("?raw_tp/contention_end")
int lf_wait_ends(const __u64* arguments) {
  const __u32 tid = bpf_get_current_pid_tgid();
  struct lf_wait* wait = lf_wait_that_ends(tid, arguments[0]);
  if (wait) lf_close_wait(wait, tid);
  return 0;
}

SEC("?tp_btf/sched_switch")
int lf_wait_switch(const __u64* arguments) {
  const __u32 leaving = bpf_get_current_pid_tgid(), coming = ((struct task_struct*)arguments[2])->pid;
  struct lf_wait* wait = lf_unreported_wait_of(coming);
  if (wait) lf_close_wait(wait, coming);
  const struct lf_unreported_wait* found = lf_wait_on_leaving(arguments);
  wait = found ? lf_open_unreported_wait(leaving, found) : 0;
  if (!wait) return 0;
  lf_start_wait(wait);
  lf_publish_wait(wait, found->address);
  return 0;
}

SEC("?iter/task")
int lf_find_sleepers(struct bpf_iter__task* context) { return lf_report_sleeper(context, 1); }

SEC("?raw_tp")
int lf_adopt_wait(const __u64* arguments) {
  const struct lf_old_wait old = {arguments[0], arguments[1], arguments[2], arguments[3], 0};
  struct lf_wait* wait = lf_open_old_wait(&old);
  if (!wait) return 0;
  lf_start_wait(wait);
  lf_publish_old_wait(wait, &old);
  return 0;
}

// It writes the ID of each kernel thread that is in doubt. Only those need the next hook.
SEC("?iter/task")
int lf_find_earlier_calls(struct bpf_iter__task* context) {
  struct task_struct* const visited = context->task;
  if (!visited || !lf_note_earlier_call(lf_address_of(visited))) return 0;
  const __u32 tid = visited->pid;
  bpf_seq_write(context->meta->seq, &tid, sizeof tid);
  return 0;
}

SEC("?raw_tp/sched_switch")
int lf_kernel_thread_rests(const __u64* arguments) {
  if ((__u8)arguments[0] || !lf_may_await_work(arguments[3])) return 0;
  struct lf_earlier_call* call = lf_earlier_call_of(bpf_get_current_pid_tgid());
  if (call && lf_is_kernel_thread(bpf_get_current_task())) call->classes = 0;
  return 0;
}

// The kernel may hand out the task's ID again soon after this.
SEC("?raw_tp/sched_process_exit")
int lf_task_exits(void) { return lf_forget_sleeping_wait(bpf_get_current_pid_tgid()); }

// This fires after a task's last instruction and before its address can be reused.
SEC("?raw_tp/sched_process_free")
int lf_task_freed(const __u64* arguments) {
  const int found = lf_find_row(arguments[0]);
  struct lf_row* row = found >= 0 ? lf_row_at(found) : 0;
  if (!row) return 0;
  __builtin_memset(&row->task + 1, 0, sizeof *row - sizeof row->task);
  lf_order_stores();  // The next task to claim the row must find it empty.
  row->task = 0;
  return 0;
}

// Run by hand once the hooks are attached. Counting a holder that they saw too only adds doubt.
SEC("?raw_tp")
int lf_arm(void) {
  for (__u32 i = 0; i < LF_MAX_EARLY && lf_shared.early[i].key; i++) {
    const __u64 key = lf_shared.early[i].key;
    lf_shared.early[i].holders = lf_holders(lf_key_class(key), lf_key_address(key));
  }
  lf_armed = 1;
  return 0;
}
