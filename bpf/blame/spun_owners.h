// SPDX-License-Identifier: MIT OR GPL-2.0
// Samples the owner of an rwsem before its spinner's tick has put the wait in the table.
//
// A spin often lasts no longer than a period, so the owner's own tick would mostly come too late. For an
// rwsem that was spun for a moment ago, that tick asks the rwsem itself whether the same two meet again.
// For any other, the spinner's tick notes the owner, but without frames, which only its own CPU can take.
#pragma once

#include "bpf/blame/samples.h"

enum {
  LF_RECENT_SPIN_BITS = 2,
  LF_RECENT_SPINS = 1 << LF_RECENT_SPIN_BITS,
  LF_RECENT_SPIN_NS = 100 * 1000 * 1000
};

struct lf_recent_spin {
  struct lf_lock_id lock;
  __u64 task;
  // The address may have gone to another lock since, so only a task that has held this one is charged.
  __u64 owner;
  __u64 seen;
};

// It has no barrier. A reader may get a torn entry, so it checks each member against the lock itself.
static struct lf_recent_spin lf_recent_spins[LF_RECENT_SPINS];

LF_INLINE int lf_is_recent(const struct lf_recent_spin* recent, __u64 now) {
  return now < recent->seen + LF_RECENT_SPIN_NS;
}

// Remembers that the current task spins. Returns whether the owner's ticks have been looking for that
// already.
LF_INLINE int lf_remember_spin(const struct lf_lock_id* lock, __u64 owner, __u64 now) {
  struct lf_recent_spin* recent =
      &lf_recent_spins[lf_within(lf_hash(lock->address, LF_RECENT_SPIN_BITS), LF_RECENT_SPINS)];
  const __u64 task = bpf_get_current_task();
  const int is_known = recent->lock.address == lock->address && recent->task == task &&
                       recent->owner == owner && lf_is_recent(recent, now);
  *recent = (struct lf_recent_spin){*lock, task, owner, now};
  return is_known;
}

__noinline int lf_sample_owner_if_spun_for(struct lf_tick* tick, __u32 index) {
  const struct lf_recent_spin recent = lf_recent_spins[lf_within(index, LF_RECENT_SPINS)];
  const __u64 owner = bpf_get_current_task();
  if (!tick || !lf_is_recent(&recent, tick->time) || recent.owner != owner) return 0;
  if (lf_owner(LF_RWSEM_WRITE, recent.lock.address) != owner || lf_find_contended(recent.lock.address) >= 0)
    return 0;
  // The queue of spinners counts CPUs from 1.
  if (LF_LAST_SPINNER(rw_semaphore, recent.lock.address) != LF_OF_TASK(recent.task, thread_info.cpu) + 1 ||
      lf_state_of(recent.task) != LF_RUNNING)
    return 0;
  tick->sample = (struct lf_lock_sample){
      .report = LF_LOCK_SAMPLE, .time = tick->time, .waiters = 1, .lock = recent.lock};
  return lf_sample_holder(tick, owner, LF_BY_OWNER, lf_span_of_tick(tick->elapsed));
}

LF_INLINE void lf_sample_spun_owners(struct lf_tick* tick) {
  for (__u32 i = 0; i < LF_RECENT_SPINS && lf_blame_settings.times_spins && tick->in_kernel; i++)
    lf_sample_owner_if_spun_for(tick, i);
}

__noinline int lf_report_noted_owner(struct lf_spin* spin) {
  struct lf_lock_sample* sample =
      spin && spin->of_owner.time ? lf_reserve_within(LF_FOR_SAMPLES, sizeof *sample) : 0;
  if (!sample) return 0;
  *sample = spin->of_owner;
  lf_submit(sample);
  struct lf_running_stack* stack = lf_reserve_within(LF_FOR_KERNEL_STACKS, sizeof *stack);
  if (stack) {
    stack->report = LF_RUNNING_STACK;
    stack->tid = spin->of_owner.tid;
    stack->time = spin->of_owner.time;
    stack->stack.activity = spin->owners_activity;
    stack->stack.objects = (struct lf_cause_objects){};
    stack->complete_since = stack->stack.depth = stack->stack.user_stack = 0;
    lf_submit(stack);
  }
  spin->of_owner.time = 0;
  return 0;
}

// The note is reported only if the spinner's next tick does not find the same owner.
__noinline int lf_note_running_owner(struct lf_spin* spin, const struct lf_wait* wait, __u64 now) {
  if (!spin || !wait || !wait->is_timed || wait->lock.lock_class != LF_RWSEM_WRITE) return 0;
  const __u64 owner = lf_owner(LF_RWSEM_WRITE, wait->address);
  if (owner == spin->owner) spin->of_owner.time = 0;
  if (lf_remember_spin(&wait->lock, owner, now) || owner == spin->owner || !lf_is_kernel_address(owner) ||
      owner == LF_NO_ANSWER)
    return 0;
  lf_report_noted_owner(spin);
  spin->owner = owner;
  spin->of_owner =
      (struct lf_lock_sample){LF_LOCK_SAMPLE, LF_RUNNING,           LF_BY_OWNER,  .tid = lf_tid_of(owner),
                              .time = now,    .span = spin->period, .waiters = 1, .lock = wait->lock};
  lf_identify(&spin->of_owner.holder, owner);
  lf_read_activity(&spin->owners_activity, owner);
  // If it has let go meanwhile, that may be of its next system call.
  if (lf_owner(LF_RWSEM_WRITE, wait->address) != owner) spin->owners_activity = (struct lf_activity){};
  return 0;
}
