// SPDX-License-Identifier: MIT OR GPL-2.0
// All that watch runs while nothing stalls. Its cost is that of its cache misses. A task iterator has about
// five for each task, so user space keeps a list instead, and of a task that has stayed idle this reads one
// word.
#include "bpf/abi/scan.h"

#include "bpf/kernel/runtimes.h"
#include "bpf/track/channels.h"
#include "bpf/track/target.h"
#include "bpf/track/unreported/find.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct lf_scan_batch lf_batch = {};

const volatile __u64 lf_direct_map = 0;
const volatile __u64 lf_least_off_cpu_ns = 0;
// If not, every sleeper is reported, and user space times it from then.
const volatile __u64 lf_knows_ages = 0;
// The functions in which a signal can end a wait for a lock or a FUSE server. Modules change them.
struct lf_code_range lf_waiting_code[LF_CODE_RANGES] = {};
// Those in which a task sleeps for a lock at all.
struct lf_code_range lf_lock_code[LF_LOCK_CODE_RANGES] = {};
// In eight scans, for a task to be a frequent waiter. 0 if none is wanted.
const volatile __u32 lf_least_sightings = 0;

enum lf_sleep_kind { LF_IDLE, LF_MAY_BE_WAIT, LF_MAY_BE_RETRY };

static __u64 lf_stack_words[LF_STACK_WORDS];

__noinline int lf_is_any_word_in(__u64 start, __u64 size) {
  for (int i = 0; size && i < LF_STACK_WORDS; i++) {
    if (lf_code_address(lf_stack_words[i]) - start < size) return 1;
  }
  return 0;
}

// As in mutex_lock_interruptible(). The word may be left from an earlier call.
__noinline int lf_has_waiting_code_on_stack(__u64 task) {
  if (LF_UNREADABLE(lf_stack_words, lf_saved_stack_pointer(task))) return 0;
  for (int i = 0; i < LF_CODE_RANGES; i++) {
    if (lf_is_any_word_in(lf_waiting_code[i].start, lf_waiting_code[i].size)) return 1;
  }
  return 0;
}

__noinline int lf_waits_to_write(__u64 task) {
  static struct lf_stack_top top;
  static struct lf_channel channel;
  lf_find_sleepers_channel(&channel, &top, task);
  return channel.end != LF_NO_CHANNEL && channel.writes;
}

__noinline int lf_is_in_target(__u64 task) {
  if (!lf_target.is_system_wide) lf_follow_only_if_named(task);
  return lf_is_target(task, lf_tid_of(task));
}

__noinline int lf_kind_of_sleep(__u64 task, __u32 state, __u64 idle_place) {
  if (!(state & LF_TASK_INTERRUPTIBLE)) {
    if (!lf_is_blocked(state)) return LF_IDLE;
    // That is how dirty throttling pauses.
    return (state & LF_TASK_WAKEKILL) && lf_is_in_iowait(task) ? LF_MAY_BE_RETRY : LF_MAY_BE_WAIT;
  }
  struct lf_system_call made;
  if (!lf_read_system_call(&made, lf_user_registers_of(task))) return LF_IDLE;
  const __u64 syscall = made.number;
  if ((lf_is_writing_syscall(syscall) || lf_is_polling_syscall(syscall)) && lf_waits_to_write(task))
    return LF_MAY_BE_WAIT;
  if (lf_is_epoll_syscall(syscall))
    return lf_runtime_of(lf_direct_map, task) == LF_POSTGRES ? LF_MAY_BE_WAIT : LF_IDLE;
  // SQLite sleeps between its tries.
  if (lf_is_timer_syscall(syscall))
    return made.stack_pointer != idle_place && lf_is_in_target(task) ? LF_MAY_BE_RETRY : LF_IDLE;
  if (lf_is_idling_syscall(syscall)) return LF_IDLE;
  if (syscall != LF_SYS_FUTEX)
    return lf_may_be_unreported_wait(state, syscall) || lf_has_waiting_code_on_stack(task) ? LF_MAY_BE_WAIT
                                                                                           : LF_IDLE;
  const struct lf_futex_call call = lf_futex_call_of(made.arguments);
  if (lf_may_wait_for_lock(&call)) return call.timeout ? LF_MAY_BE_RETRY : LF_MAY_BE_WAIT;
  // The GIL's timeout stays short. That of a Java monitor soon grows to a second.
  const __u32 runtime = lf_runtime_of(lf_direct_map, task);
  return runtime == LF_NO_RUNTIME               ? LF_IDLE
         : runtime == LF_PYTHON && call.timeout ? LF_MAY_BE_RETRY
                                                : LF_MAY_BE_WAIT;
}

__noinline int lf_report_if_of_interest(__u64 task, __u32 index, __u64 last_run, __u32 kind) {
  const __u64 switches = lf_switch_count(task), off_cpu_ns = lf_knows_ages ? lf_time_off_cpu(task) : 0;
  const __u32 state = lf_state_of(task);
  const int is_brief = off_cpu_ns != 0 && off_cpu_ns < lf_least_off_cpu_ns && kind != LF_MAY_BE_RETRY;
  if (state != LF_RUNNING && (is_brief || state != LF_SLEEPING)) return 0;
  if (!lf_is_in_target(task)) return 0;
  lf_batch.found[lf_within(lf_batch.found_count++, LF_SCAN_BATCH)] =
      (struct lf_scanned_task){task,
                               LF_OF_TASK(task, start_time),
                               switches,
                               off_cpu_ns,
                               last_run,
                               0,
                               index,
                               state == LF_RUNNING,
                               lf_user_registers_of(task),
                               lf_batch.listed[lf_within(index, LF_SCAN_BATCH)].tid,
                               lf_user_pid(task),
                               LF_OF_TASK(task, thread_info.cpu),
                               lf_is_kernel_thread(task)};
  return 0;
}

// Most waits are over before user space could look, so this goes by what is quick to read.
__noinline int lf_seems_to_wait_for_lock(__u64 task) {
  struct lf_system_call made;
  if (lf_is_on_cpu(task) || lf_is_in_iowait(task) || !lf_read_system_call(&made, lf_user_registers_of(task)))
    return 0;
  const struct lf_futex_call call = lf_futex_call_of(made.arguments);
  if (made.number == LF_SYS_FUTEX && lf_may_wait_for_lock(&call)) return 1;
  if (lf_is_timer_syscall(made.number)) return 0;
  if (made.number == LF_SYS_FLOCK || made.number == LF_SYS_FCNTL) return 1;
  if (LF_UNREADABLE(lf_stack_words, lf_saved_stack_pointer(task))) return 0;
  for (int i = 0; i < LF_LOCK_CODE_RANGES; i++) {
    if (lf_is_any_word_in(lf_lock_code[i].start, lf_lock_code[i].size)) return 1;
  }
  return 0;
}

__noinline int lf_note_sighting(__u32 index, __u64 last_run) {
  struct lf_listed_task* listed = &lf_batch.listed[lf_within(index, LF_SCAN_BATCH)];
  if (!lf_least_sightings || listed->sighted_run == last_run || !lf_seems_to_wait_for_lock(listed->task))
    return 0;
  const __u16 scans = lf_batch.scan - listed->sighted_in;
  listed->sightings = (scans < 8 ? listed->sightings << scans : 0) | 1;
  listed->sighted_in = lf_batch.scan;
  listed->sighted_run = last_run;
  if ((__u32)__builtin_popcount(listed->sightings) >= lf_least_sightings && lf_is_in_target(listed->task))
    lf_batch.frequent_waiters[lf_within(lf_batch.frequent_count++, LF_FREQUENT_WAITERS)] = listed->tid;
  return 0;
}

LF_INLINE __u32 lf_own_level(void) { return LF_OF_TASK(bpf_get_current_task(), thread_pid, level); }

__noinline int lf_scan_task(__u32 index) {
  struct lf_listed_task* listed = &lf_batch.listed[lf_within(index, LF_SCAN_BATCH)];
  if (listed->idle_at && ((listed->tid + lf_batch.scan) % lf_batch.turns != 0 ||
                          LF_OF_TASK(listed->task, se.exec_start) == listed->idle_at))
    return 0;
  listed->idle_at = 0;
  if (!listed->task || lf_user_tid(listed->task) != listed->tid ||
      (LF_OF_TASK(listed->task, __state) & LF_TASK_DEAD))
    listed->task = lf_find_task(bpf_get_current_task(), lf_own_level(), listed->tid);
  const __u64 task = listed->task;
  listed->misses = task ? 0 : listed->misses + 1;
  if (!task) return 0;

  // In this order, a task that runs meanwhile is looked at again.
  const __u64 last_run = LF_OF_TASK(task, se.exec_start);
  const __u32 state = LF_OF_TASK(task, __state);
  const __u32 kind = state == 0 ? LF_MAY_BE_WAIT : lf_kind_of_sleep(task, state, listed->idle_place);
  // A kernel that is not fully preemptible often preempts a task just as it asks for a lock that is free.
  if (kind != LF_IDLE && state != 0) lf_note_sighting(index, last_run);
  if (kind != LF_IDLE) return lf_report_if_of_interest(task, index, last_run, kind);
  if (!lf_is_on_cpu(task) && !(state & LF_TASK_DEAD)) listed->idle_at = last_run;
  return 0;
}

// (count)
SEC("raw_tp")
int lf_scan(const __u64* arguments) {
  const __u64 count = arguments[0];
  lf_batch.found_count = 0;
  for (__u32 i = 0; i < LF_SCAN_BATCH && i < count; i++) lf_scan_task(i);
  return 0;
}

// The number that the next task will get, unless it is taken or the numbers wrap around.
SEC("raw_tp")
int lf_next_number(void) {
  const struct pid_namespace* numbers = lf_pid_namespace_of(bpf_get_current_task(), lf_own_level());
  return BPF_CORE_READ(numbers, idr.idr_next);
}

SEC("iter/task")
int lf_list_tasks(struct bpf_iter__task* context) {
  if (!context->task) return 0;
  const __u64 task = lf_address_of(context->task);
  const struct lf_listed_task listed = {.task = task, .tid = lf_user_tid(task)};
  bpf_seq_write(context->meta->seq, &listed, sizeof listed);
  return 0;
}
