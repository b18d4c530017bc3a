// SPDX-License-Identifier: MIT OR GPL-2.0
// Times the waits that the kernel does not report, and notes the owners that their locks record.
#pragma once

#include "bpf/blame/releases.h"
#include "bpf/blame/totals.h"
#include "bpf/track/unreported/switches.h"

#define LF_USER_LOCK_CLASSES (LF_FUTEX_CLASSES | LF_FLOCK_CLASSES)

LF_INLINE __u64* lf_idle_futex_at(__u64 key) {
  return &lf_control.idle_futexes[lf_hash(key, LF_IDLE_FUTEX_BITS)];
}

LF_INLINE int lf_is_idle_futex(__u64 key) {
  return (*lf_idle_futex_at(key) & ~(__u64)(LF_UNTIL_NEXT_WAIT | LF_BEING_CHECKED)) == key;
}

// Has user space classify it again, by the wait that is beginning.
LF_INLINE void lf_doubt_idle_futex(__u64 key, int is_surely_lock) {
  __u64* mark = lf_idle_futex_at(key);
  if (!is_surely_lock && (*mark & LF_BEING_CHECKED)) return;
  *mark = is_surely_lock ? 0 : key | LF_BEING_CHECKED;
  lf_latest_waiter_of(key)->address = 0;
}

LF_INLINE void lf_note_user_lock(__u64 task) {
  const __u32 process = LF_OF_TASK(task, tgid);
  if (!lf_contains(&lf_with_user_locks, process)) lf_insert(&lf_with_user_locks, process);
}

// A file lock names a process. If that has several threads, only the release tells which of them matters. If
// it no longer has the file, others do.
__noinline __u64 lf_owner_of_file_lock(struct lf_hold* hold, __u64 waiter, __u32 pid, __u64 lock) {
  const __u64 task = lf_find_task(waiter, 0, pid);
  if (!hold || !task || LF_OF_TASK(task, signal, nr_threads) != 1) return 0;
  const int descriptor = lf_descriptor_of_lock(task, lock);
  hold->file_lock = lock;
  hold->descriptor = descriptor;
  return descriptor >= 0 ? task : 0;
}

LF_INLINE int lf_has_noted_owner(const struct lf_hold* hold, __u64 held_since) {
  return hold->owner_seen >= held_since && hold->owner_seen > hold->released;
}

// The owner that was noted during the present hold, if it can still let go; or what stands for one that
// cannot. Else 0.
__noinline __u64 lf_noted_owner(__u32 entry, __u64 held_since) {
  const struct lf_hold* hold = lf_hold_at(entry);
  if (!lf_has_noted_owner(hold, held_since)) return 0;
  lf_order_loads();
  const __u64 owner = hold->owner, lock = hold->file_lock;
  if (!lf_is_kernel_address(owner) || owner == LF_NO_ANSWER) return owner;
  const int is_alive = LF_OF_TASK(owner, start_time) == hold->owner_started && LF_OF_TASK(owner, mm);
  // In shared memory, its release may have woken a task that we do not follow.
  if (!lock) return is_alive ? owner : hold->traits & LF_IN_SHARED_MEMORY ? 0 : LF_OWNER_HAS_EXITED;
  const __u64 means = lf_belongs_to_process(lock) ? (__u64)LF_OF_TASK(owner, files)
                                                  : (__u64)lf_file_of(owner, hold->descriptor);
  return is_alive && lf_is_granted(lock) && lf_word_at(lock + LF_FILE_LOCK_AT(owner)) == means &&
                 LF_OF_TASK(owner, signal, nr_threads) == 1
             ? owner
             : 0;
}

LF_INLINE void lf_set_owner(struct lf_hold* hold, __u64 owner, __u64 started,
                            const struct lf_unreported_wait* found, __u64 now) {
  hold->owner_started = started;
  hold->owner = owner;
  hold->owner_number = found->owner;
  hold->traits = found->traits;
  lf_order_stores();  // Or a tick could take the owner of an earlier hold for this one's.
  hold->owner_seen = now;
}

// Returns the task that it has noted, or 0.
__noinline __u64 lf_note_owner(struct lf_wait* wait, __u64 waiter, const struct lf_unreported_wait* found,
                               __u64 now) {
  const __u32 entry = wait ? wait->entry - 1U : LF_CONTENDED_ENTRIES;
  const struct lf_contended* contended = entry < LF_CONTENDED_ENTRIES ? lf_contended_at(entry) : 0;
  if (!found || !contended || (!found->owner && !(found->traits & LF_ON_SERVER))) return 0;
  struct lf_hold* hold = lf_hold_at(entry);
  const int is_futex = LF_IS(found->lock_class % 32, LF_FUTEX_CLASSES);
  // The number of an owner that has exited may have gone to another thread since.
  if (is_futex && hold->owner_number == found->owner && hold->owner_seen >= contended->since &&
      lf_noted_owner(entry, lf_held_since(contended, hold)) == LF_OWNER_HAS_EXITED)
    return 0;

  hold->file_lock = 0;
  __u64 owner = LF_NO_ANSWER;
  if (is_futex) {
    owner = lf_owner_of_futex(waiter, found->owner, found->traits);
  } else if (found->owner) {
    owner = lf_owner_of_file_lock(hold, waiter, found->owner, found->blocker);
  }
  const int is_task = lf_is_kernel_address(owner) && owner != LF_NO_ANSWER;
  lf_set_owner(hold, owner, is_task ? LF_OF_TASK(owner, start_time) : 0, found, now);
  return is_task ? owner : 0;
}

// Notes what a new wait for a futex or a file lock tells of that lock. Returns its owner, if that is marked
// as a holder now.
__noinline __u64 lf_note_user_wait(struct lf_wait* wait, __u64 waiter,
                                   const struct lf_unreported_wait* found) {
  if (!wait || !found || !(wait->classes & LF_USER_LOCK_CLASSES)) return 0;
  const __u64 now = bpf_ktime_get_ns();
  lf_begin_try(wait, lf_tid_of(waiter), found->owner, found->traits);
  if (wait->is_timed) lf_note_user_lock(waiter);
  const __u64 owner = lf_note_owner(wait, waiter, found, now);
  if (!owner || !lf_has_user_locks(waiter)) return 0;

  lf_note_user_lock(owner);
  const __u32 tid = lf_tid_of(owner);
  if (!lf_contains(&lf_user_lock_holders, tid)) lf_insert(&lf_user_lock_holders, tid);
  return owner;
}

// The same for the current task as it leaves its CPU. A mutex that is fought over names the same few threads
// again and again, so this remembers them.
__noinline int lf_note_own_user_wait(struct lf_wait* wait, const struct lf_unreported_wait* found) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!wait || !found || !cpu) return 0;
  const __u64 ids = bpf_get_current_pid_tgid();
  struct lf_hold* hold = lf_hold_at(wait->entry - 1U);
  struct lf_known_owner* known = &cpu->known_owners[lf_within(found->owner, LF_KNOWN_OWNERS)];
  const int is_futex = (wait->classes & LF_FUTEX_CLASSES) != 0;
  // If the lock has had another owner by that number, that one may have exited with it.
  if (is_futex && wait->is_timed && wait->entry - 1U < LF_CONTENDED_ENTRIES &&
      known->number == found->owner && known->process == ids >> 32 &&
      !(found->traits & LF_IN_SHARED_MEMORY) &&
      (hold->owner_number != found->owner || hold->owner_started == known->started) &&
      LF_OF_TASK(known->task, start_time) == known->started && LF_OF_TASK(known->task, mm)) {
    lf_begin_try(wait, ids, found->owner, found->traits);
    hold->file_lock = 0;
    lf_set_owner(hold, known->task, known->started, found, bpf_ktime_get_ns());
    return 0;
  }
  const __u64 owner = lf_note_user_wait(wait, bpf_get_current_task(), found);
  if (is_futex && owner && LF_OF_TASK(owner, tgid) == (int)(ids >> 32))
    *known = (struct lf_known_owner){ids >> 32, found->owner, owner, LF_OF_TASK(owner, start_time)};
  return 0;
}

// User space could read it too, but by then the task may be in another call. Old waits are adopted one by
// one.
LF_INLINE int lf_copy_sleepers_stack(struct lf_futex_sample* futex, __u64 task, __u64 top) {
  static struct lf_user_stack chunks;
  lf_copy_user_stack(&chunks, task, sizeof futex->stack / LF_USER_CHUNK + 2);
  const __u64 offset = top % LF_USER_CHUNK;
  return chunks.size >= offset + sizeof futex->stack &&
         bpf_probe_read_kernel(futex->stack, sizeof futex->stack, chunks.bytes[0] + offset) == 0;
}

LF_INLINE int lf_sample_waiter_if_due(const struct lf_wait* wait, __u64 waiter,
                                      const struct lf_unreported_wait* found, const int is_current) {
  const int is_futex = (wait->classes & LF_FUTEX_CLASSES) != 0;
  struct lf_waiter_stack* report = lf_start_waiter_sample_if_due(
      wait, waiter, is_futex && !(found->traits & LF_IN_SHARED_MEMORY) ? lf_program_of(waiter) : 0);
  if (!report) return 0;
  if (is_futex) {
    struct lf_futex_sample* futex = (void*)report->bytes;
    futex->user_address = found->user_address;
    futex->lock_class = found->lock_class;
    futex->traits = found->traits;
    futex->switches = lf_switch_count(waiter);
    lf_describe_user_context(&futex->context, waiter);
    const __u64 top = futex->context.registers[LF_USER_SP_AT / sizeof(__u64)];
    const int is_copied = is_current ? bpf_probe_read_user(futex->stack, sizeof futex->stack, (void*)top) == 0
                                     : lf_copy_sleepers_stack(futex, waiter, top);
    futex->size = is_copied ? sizeof futex->stack : 0;
  }
  lf_submit(report);
  return 0;
}

__noinline int lf_sample_own_unreported_wait(const struct lf_wait* wait,
                                             const struct lf_unreported_wait* found) {
  return wait && found && lf_sample_waiter_if_due(wait, bpf_get_current_task(), found, 1);
}

// A task's CPU time as its wait began. Tasks that share one of these overwrite each other's.
struct lf_cpu_time {
  __u64 tid, time;
};

LF_INLINE struct lf_cpu_time* lf_cpu_time_at_wait(__u32 tid) {
  static struct lf_cpu_time times[LF_WAIT_SETS];
  return &times[lf_within(tid, LF_WAIT_SETS)];
}

// With the arguments of sched_switch.
LF_INLINE void lf_begin_unreported_wait(__u64* arguments, __u32 tid) {
  const struct lf_unreported_wait* found = lf_wait_on_leaving(arguments);
  if (!found || !lf_control.hooks_open_waits || lf_control.stopped) return;
  if (found->lock_class == LF_FUTEX_UNSURE && *lf_idle_futex_at(found->address) == found->address) return;
  const __u64 task = bpf_get_current_task();
  // A futex's waiter holds no lock of the kernel's. So outside the target it matters only in a process that
  // has owned one of the target's locks or is a waker, and no other's files are read to name it.
  const int is_futex = LF_IS(found->lock_class % 32, LF_FUTEX_CLASSES);
  if (is_futex && !lf_is_target(task, tid) && !lf_has_user_locks(task) &&
      !lf_contains(&lf_wakers, bpf_get_current_pid_tgid() >> 32))
    return;
  if (is_futex && lf_is_idle_futex(found->address))
    lf_doubt_idle_futex(found->address, found->lock_class != LF_FUTEX_UNSURE);
  struct lf_wait* wait = lf_open_unreported_wait(tid, found);
  if (!wait) return;
  lf_start_timing(wait, task, tid, 0, lf_range_key(found->address, found->range));
  *lf_cpu_time_at_wait(tid) =
      (struct lf_cpu_time){tid, ((struct task_struct*)arguments[1])->se.sum_exec_runtime};
  lf_publish_wait(wait, found->address);
  lf_note_own_user_wait(wait, found);
  lf_sample_own_unreported_wait(wait, found);
}

// The task comes to a CPU. Or else it leaves one, since the kernel has skipped our program as it came.
__noinline int lf_end_unreported_wait(__u64 task, __u32 tid) {
  if (lf_control.stopped) {
    lf_note_late_end(task, tid);
    return 0;
  }
  struct lf_wait* wait = lf_unreported_wait_of(tid);
  if (!wait) return 0;
  __u64 now = bpf_ktime_get_ns();
  if (task == bpf_get_current_task()) {
    const struct lf_cpu_time* earlier = lf_cpu_time_at_wait(tid);
    now -= LF_OF_TASK(task, se.sum_exec_runtime) - earlier->time;
    if (earlier->tid != tid || now < wait->since) return lf_forget_sleeping_wait(tid);
    wait->has_ended_unseen = 1;
  }
  // Unless a release woke it, the hold goes on.
  struct lf_hold* hold = lf_hold_at(wait->entry - 1U);
  if (wait->entry - 1U < LF_CONTENDED_ENTRIES && hold->is_passed_on && hold->released > hold->taken)
    hold->taken = now;
  if (wait->since) lf_count_wait(wait, task, tid, now);
  lf_end_try(wait, tid, now);
  lf_close_wait(wait, tid);
  return 0;
}
