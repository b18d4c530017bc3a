// SPDX-License-Identifier: MIT OR GPL-2.0
// Names the holder of a lock that records none, as it lets go: it fires lock:contended_release, or else it is
// the task that wakes a waiter. That is reported only if a sample has found this very hold.
#pragma once

#include "bpf/blame/off_cpu.h"
#include "bpf/kernel/locks.h"

// What is known of a contended lock's present hold. Times from before that began are stale, so nothing is
// cleared.
struct lf_hold {
  __u64 taken;     // When a waiter last got the lock in a way that ends the holds before.
  __u64 sampled;   // When a sample last found its holder unnamed.
  __u64 released;  // By `releaser`.
  __u32 releaser;
  __u32 is_passed_on;  // That release gave the lock to a waiter.
  struct lf_task_id releaser_id;
  // For a lock whose owner only a waiter can read, as it falls asleep. That holds until the next release.
  __u64 owner, owner_started, owner_seen;  // The first may be LF_OWNER_HAS_EXITED or the like.
  __u64 file_lock;
  __u32 owner_number, descriptor;
  __u32 traits;
  __u64 spun_for;       // When a tick last found a writer spinning for it.
  __u64 unidentified;   // The lock's address, while nobody has checked which object it is in. Else 0.
  __u64 checked_since;  // When the latest run of waiters began whose object has been checked.
};

static struct lf_hold lf_holds[LF_CONTENDED_ENTRIES];

LF_INLINE struct lf_hold* lf_hold_at(__u32 entry) {
  return &lf_holds[lf_within(entry, LF_CONTENDED_ENTRIES)];
}

LF_INLINE struct lf_contended* lf_contended_at(__u32 entry) {
  struct lf_contended_set* set = lf_contended_set_at(entry / LF_WAYS);
  return set ? &set->locks[lf_within(entry, LF_WAYS)] : 0;
}

LF_INLINE __u64 lf_held_since(const struct lf_contended* contended, const struct lf_hold* hold) {
  return hold->taken > contended->since ? hold->taken : contended->since;
}

LF_INLINE int lf_is_named_by_release(__u32 lock_class) {
  return lock_class == LF_RWSEM_WRITE || lock_class == LF_SEMAPHORE || lock_class == LF_PERCPU_WRITE ||
         (lock_class >= LF_CLASSES && lock_class != LF_GRACE_PERIOD);
}

// Notes that the current task lets go. Returns whether that is new, and awaited.
__noinline int lf_note_release(__u32 entry, int passes_it_on) {
  const struct lf_contended* contended = lf_contended_at(entry);
  struct lf_hold* hold = lf_hold_at(entry);
  const __u32 tid = bpf_get_current_pid_tgid();
  if (!contended) return 0;
  const int is_new = hold->releaser != tid || hold->released < hold->sampled;
  const int is_awaited = hold->sampled >= lf_held_since(contended, hold);
  hold->released = bpf_ktime_get_ns();
  hold->releaser = tid;
  hold->is_passed_on = passes_it_on;
  if (is_new && is_awaited) lf_identify(&hold->releaser_id, bpf_get_current_task());
  if (is_awaited && contended->lock.lock_class >= LF_FLOCK_READ) {
    lf_insert(&lf_user_lock_holders, tid);
    lf_follow_process(bpf_get_current_pid_tgid() >> 32);
  }
  return is_new && is_awaited;
}

// Readers can let go side by side, so each names itself. Only a `late` report goes by what was noted.
__noinline int lf_report_release(__u32 entry, int is_last, int late) {
  const struct lf_contended* contended = lf_contended_at(entry);
  const struct lf_hold* hold = lf_hold_at(entry);
  if (!contended) return 0;
  struct lf_release* release = lf_reserve(sizeof *release);
  if (!release) return 0;
  const __u32 tid = late ? hold->releaser : (__u32)bpf_get_current_pid_tgid();
  *release = (struct lf_release){LF_RELEASE,
                                 tid,
                                 hold->released,
                                 lf_held_since(contended, hold),
                                 is_last,
                                 lf_unreported_until(tid),
                                 contended->lock,
                                 hold->releaser_id,
                                 0};
  if (!late) lf_identify(&release->holder, bpf_get_current_task());
  if (!late) release->work_function = lf_work_function_of(bpf_get_current_task());
  lf_submit(release);
  return 0;
}

// The current task wakes `woken`.
__noinline int lf_on_wake_up(__u64 woken, __u32 tid) {
  struct lf_wait* wait = lf_sleeping_wait_of(tid);
  if (!wait || !lf_is_named_by_release(wait->lock.lock_class)) return 0;
  if (wait->lock.lock_class == LF_RWSEM_WRITE && lf_blame_settings.has_contended_release) return 0;
  // A waiter that gives up wakes those behind it, and held nothing.
  const struct lf_wait* own = lf_sleeping_wait_of(bpf_get_current_pid_tgid());
  if (own && own->lock.address == wait->lock.address) return 0;
  const int entry = lf_find_contended(wait->lock.address);
  // An interrupt, a timeout and a signal wake a waiter too, and say nothing of the holder.
  if (entry < 0 || (lf_machine.hardirq_shift && lf_context(0) != LF_IN_TASK)) return 0;
  // A signal may be pending just as the holder lets go, so the owner is in doubt either way.
  lf_hold_at(entry)->owner_seen = 0;
  if (!lf_machine.hardirq_shift || lf_is_woken_by_signal(woken)) return 0;
  wait->can_time_out = 0;
  // Each reader that comes or goes wakes a percpu-rwsem's writer. Which was the last is known only once it is
  // done. An unreported wait ends at each wake-up, and only those of readers that go get here.
  const int may_sleep_on = LF_IS(LF_PERCPU_WRITE, wait->classes) && !wait->is_unreported;
  const int passes_it_on = !may_sleep_on && wait->lock.lock_class != LF_RWSEM_WRITE;
  if (lf_note_release(entry, passes_it_on) && !may_sleep_on) lf_report_release(entry, 1, 0);
  return 0;
}

// The current task has waited, and now has the lock.
__noinline int lf_on_acquire(struct lf_wait* wait, __u64 now) {
  // Readers of an rwsem get it together, and one that is slow to notice must not cut the hold of the others.
  if (!wait || !lf_is_named_by_release(wait->lock.lock_class) || LF_IS(LF_RWSEM_READ, wait->classes))
    return 0;
  const int entry = lf_find_contended(wait->lock.address);
  const struct lf_contended* contended = entry >= 0 ? lf_contended_at(entry) : 0;
  if (!contended) return 0;
  struct lf_hold* hold = lf_hold_at(entry);
  const __u64 since = lf_held_since(contended, hold);
  if (LF_IS(LF_PERCPU_WRITE, wait->classes) && hold->released >= since && hold->sampled >= since)
    lf_report_release(entry, 1, 1);
  hold->taken = now ? now : bpf_ktime_get_ns();
  return 0;
}

// The spinlock's holder may have interrupts off, where no timer sees it. So each release adds up the waiting
// that its hold caused, and the one that completes a quantum is a sample of that much.
LF_INLINE void lf_sample_spinlock_release(void* context, __u32 entry, const struct lf_contended* contended) {
  struct lf_blame_cpu* cpu = lf_here();
  struct lf_contended_set* set = lf_contended_set_at(entry / LF_WAYS);
  if (!cpu || !set || cpu->is_reporting || lf_control.stopped) return;
  struct lf_hold* hold = lf_hold_at(entry);
  const __u64 now = bpf_ktime_get_ns(), waiters = set->words[lf_within(entry, LF_WAYS)] & LF_MAX_WAITERS;
  const __u64 since = hold->released > contended->since ? hold->released : contended->since;
  hold->released = now;
  if (now <= since || waiters == 0) return;
  const __u64 quantum = lf_blame_settings.period / 8;
  cpu->unreported_spin += (now - since) * waiters;
  if (cpu->unreported_spin < quantum) return;
  const __u64 waiting = cpu->unreported_spin - cpu->unreported_spin % quantum;
  cpu->unreported_spin -= waiting;
  struct lf_lock_sample* sample = lf_reserve_within(LF_FOR_SAMPLES, sizeof *sample);
  if (!sample) return;
  *sample = (struct lf_lock_sample){LF_LOCK_SAMPLE,     LF_RUNNING,
                                    LF_BY_RELEASE,      .tid = bpf_get_current_pid_tgid(),
                                    .time = now,        .span = waiting / waiters,
                                    .waiters = waiters, .lock = contended->lock};
  lf_identify(&sample->holder, bpf_get_current_task());
  lf_submit(sample);
  // A tick tells what it did with the lock. Here it only lets go, and the kernel often cannot unwind that.
  const int has_tick = cpu->kept_at > since && cpu->kept_task == bpf_get_current_task();
  lf_report_running_stack(context, now, LF_HOLDS | (has_tick ? LF_KEEPS_IT : 0));
}

// lock:contended_release gives only an address. Unlike a wake-up, it comes for each of an rwsem's readers.
LF_INLINE void lf_on_contended_release(void* context, __u64 address) {
  const int entry = lf_find_contended(address);
  const struct lf_contended* contended = entry >= 0 ? lf_contended_at(entry) : 0;
  if (!contended) return;
  if (contended->lock.lock_class == LF_RWSEM_WRITE && lf_control.keeps_history && lf_note_release(entry, 0))
    lf_report_release(entry, lf_readers_left_at_release(address) == 0, 0);
  if (contended->lock.lock_class == LF_SPIN && !LF_IS(LF_SPIN, lf_watches.classes))
    lf_sample_spinlock_release(context, entry, contended);
}
