// SPDX-License-Identifier: MIT OR GPL-2.0
// Times the spinning that no tracepoint has reported.
//
// A tick that interrupts the spin puts a wait in the table, and each such tick stands for one period of it.
// The spinner cannot be preempted, so the rest is known to its CPU alone. The wait ends at the first tick
// that finds something else there, at a context switch, or as the task begins another wait. If the task gives
// up spinning and queues for that same rwsem, the tracepoints take the wait over. While watch has none
// attached, the ticks of that CPU go on timing it.
#pragma once

#include "bpf/blame/spun_owners.h"
#include "bpf/blame/totals.h"
#include "bpf/kernel/spins.h"
#include "bpf/track/unreported/sleeper.h"

// The wait of this CPU's task for a lock that spins. Null if it has none.
LF_INLINE struct lf_wait* lf_spinning_wait_of(__u32 tid) {
  struct lf_cpu* cpu = lf_this_cpu();
  return cpu && cpu->spinning_tid == tid && cpu->spins[0].address ? &cpu->spins[0] : 0;
}

LF_INLINE struct lf_wait* lf_wait_of_spin(const struct lf_spin* spin) {
  return spin->total.lock.lock_class == LF_RWSEM_WRITE ? lf_sleeping_wait_of(spin->total.tid)
                                                       : lf_spinning_wait_of(spin->total.tid);
}

// Ends this CPU's spin, if it has one. A tick can interrupt the other callers, hence the exchange.
__noinline int lf_end_spin(struct lf_spin* spin) {
  if (!spin || lf_control.stopped) return 0;
  const __u64 address = __sync_lock_test_and_set(&spin->address, 0);
  struct lf_wait_totals* totals = lf_totals_here();
  struct lf_wait* wait = address ? lf_wait_of_spin(spin) : 0;
  if (!totals || !wait || wait->address != address || wait->since != spin->since) return 0;
  const __u64 now = bpf_ktime_get_ns(), likely_end = spin->seen + spin->period / 2;
  const __u64 end = likely_end < now ? likely_end : now;
  if (wait->since) totals->times.in_waits += end - wait->since;
  lf_report_noted_owner(spin);
  if (wait->is_timed && lf_is_wanted(end - wait->since)) {
    lf_add_to_total(&spin->total, wait, end, 1);
    lf_report_total(&spin->total);
  }
  lf_close_wait(wait, spin->total.tid);
  return 0;
}

LF_INLINE void lf_begin_spin(void* context, struct lf_spin* spin, __u32 lock_class, __u64 address,
                             __u64 now) {
  const __u64 task = bpf_get_current_task(), likely_start = now - spin->period / 2;
  const __u32 tid = bpf_get_current_pid_tgid();
  struct lf_wait* wait = lf_open_wait(tid, address, lf_flags_of_spin(lock_class));
  if (!wait) return;
  lf_start_timing(wait, task, tid, likely_start > lf_control.started ? likely_start : now, 0);
  lf_publish_wait(wait, address);
  lf_sample_own_wait_if_due(context, wait);
  // By its end the task may be in another system call.
  lf_start_total(&spin->total, wait, task, tid);
  spin->total.slot = LF_NO_SLOT;
  spin->since = wait->since;
  spin->task = task;
  spin->owner = spin->of_owner.time = 0;
  lf_note_task(tid);
  spin->address = address;
}

// While watch has only its timers, no hook follows forks.
__noinline int lf_follow_spinner(void) {
  if (lf_blame_settings.stays_loaded && !lf_target.is_system_wide) lf_follow_if_named(bpf_get_current_task());
  return 0;
}

// Tells watch of a task that several of this CPU's latest ticks have found spinning, for whatever lock.
__noinline int lf_note_spinner(struct lf_spin* spin, __u32 tid) {
  if (!spin) return 0;
  spin->sightings <<= 1;
  if (!tid || (spin->sightings != 0 && tid != spin->sighted)) return 0;
  spin->sighted = tid;
  spin->sightings |= 1;
  if (__builtin_popcount(spin->sightings) >= LF_SIGHTINGS_OF_SPINNER &&
      lf_is_target(bpf_get_current_task(), tid))
    lf_control.frequent_spinner = lf_user_tid(bpf_get_current_task());
  return 0;
}

// Keeps this CPU's spin going, if it has one.
__noinline int lf_extend_spin(struct lf_spin* spin, __u64 now) {
  const struct lf_wait* wait = spin && spin->address ? lf_wait_of_spin(spin) : 0;
  if (!wait) return 0;
  spin->seen = now;
  if (wait->entry - 1U < LF_CONTENDED_ENTRIES) lf_hold_at(wait->entry - 1U)->spun_for = now;
  if (!lf_blame_settings.stays_loaded || !wait->is_timed) return 0;
  lf_control.spun_at = now;
  if (now - wait->since >= lf_blame_settings.over / 2) lf_control.long_spin_at = now;
  return 0;
}

// For a spinner that has left this CPU with no tracepoint to see it. Returns whether its wait may go on.
__noinline int lf_follow_to_queue(struct lf_spin* spin, __u64 now) {
  if (!spin || LF_IS_REALTIME || !lf_blame_settings.stays_loaded ||
      spin->total.lock.lock_class != LF_RWSEM_WRITE)
    return 0;
  const __u64 sleeps = LF_OF_TASK(spin->task, nvcsw) - spin->nvcsw,
              preemptions = LF_OF_TASK(spin->task, nivcsw) - spin->nivcsw;
  // The task that made it give up spinning can preempt it before it has queued. Any more, and it may have had
  // the lock.
  if (sleeps > 1 || preemptions > 1 || lf_is_on_cpu(spin->task)) return 0;
  if (sleeps == 0) return !lf_control.hooks_open_waits;
  if (!spin->is_queued && !lf_has_just_queued(spin->address, spin->task)) return 0;
  spin->is_queued = 1;
  lf_extend_spin(spin, now);
  if (lf_control.hooks_open_waits) spin->address = 0;  // They will see its end.
  return 1;
}

// Then a tick tells nothing of what the task does.
__noinline int lf_has_interrupted_softirq(void) {
  return lf_machine.hardirq_shift && lf_context(1) == LF_IN_SOFTIRQ;
}

__noinline int lf_note_hidden_spin(__u64 registers, __u64 period) {
  if (lf_has_passed_on_irq_lock(&lf_wait_functions.spins, registers) &&
      lf_is_target(bpf_get_current_task(), bpf_get_current_pid_tgid()))
    __sync_fetch_and_add(&lf_control.contended_irq_off_ns, period);
  return 0;
}

// Begins, extends or ends this CPU's spin, by what its tick has interrupted.
// It is not inlined, since the sampling of holders needs all of the stack that Linux 6.1 allows.
static __noinline void lf_time_spin(void* context, struct lf_blame_cpu* cpu, int in_kernel, __u64 now) {
  struct lf_spin* spin = &cpu->spin;
  if (!lf_blame_settings.times_spins || !lf_control.started) return;
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u32 lock_class =
      in_kernel && tid ? lf_class_spun_for(&lf_wait_functions.spins, cpu->registers) : LF_NO_CLASS;
  const __u64 address = lf_lock_spun_for(lock_class, cpu->registers);
  spin->is_spinning = lock_class != LF_NO_CLASS;
  if (spin->is_spinning) lf_follow_spinner();
  if (lf_blame_settings.stays_loaded) lf_note_spinner(spin, lock_class != LF_NO_CLASS ? tid : 0);
  const int has_left = spin->address && spin->total.tid != tid;
  const int goes_on_elsewhere = has_left && !address && lf_follow_to_queue(spin, now);
  const int has_lock =
      !has_left && spin->address && spin->address != address && !lf_has_interrupted_softirq();
  if (has_lock || (has_left && !goes_on_elsewhere)) lf_end_spin(spin);
  spin->period = lf_span_of_tick(now - cpu->tick.time);
  if (address && !lf_sleeping_wait_of(tid) && !lf_spinning_wait_of(tid))
    lf_begin_spin(context, spin, lock_class, address, now);
  const struct lf_wait* spinning = lf_spinning_wait_of(tid);
  if (spinning && spinning->is_timed) __sync_fetch_and_add(&lf_control.interrupted_spin_ns, spin->period);
  if (in_kernel) lf_note_hidden_spin(cpu->registers, spin->period);
  if (!spin->address || goes_on_elsewhere) return;
  spin->is_queued = 0;
  spin->nvcsw = LF_OF_TASK(spin->task, nvcsw);
  spin->nivcsw = LF_OF_TASK(spin->task, nivcsw);
  lf_extend_spin(spin, now);
  lf_note_running_owner(spin, lf_wait_of_spin(spin), now);
}

// Leaves a task's spin for an rwsem in the table, as a wait that the tracepoints will end.
LF_INLINE int lf_hand_over_spin(struct lf_blame_cpu* cpu, __u32 tid, __u64 address, __u32 flags) {
  return cpu && flags == LF_WAIT_WRITES && cpu->spin.total.tid == tid &&
         __sync_val_compare_and_swap(&cpu->spin.address, address, 0) == address;
}

// With the arguments of lock:contention_begin. Returns whether the wait is in the table already, as a spin.
LF_INLINE int lf_goes_on_from_spin(const __u64* arguments) {
  struct lf_blame_cpu* cpu = lf_blame_settings.times_spins ? lf_here() : 0;
  if (!cpu || !cpu->spin.address) return 0;
  // An rwsem's writer takes the spinlock inside it on its way to the queue.
  if (cpu->spin.total.lock.lock_class == LF_RWSEM_WRITE &&
      (lf_classes_waited_for(arguments[1]) & LF_CPU_CLASSES))
    return 0;
  return lf_hand_over_spin(cpu, bpf_get_current_pid_tgid(), arguments[0], arguments[1]) ||
         lf_end_spin(&cpu->spin);
}

LF_INLINE void lf_end_spin_at_switch(__u32 leaving) {
  struct lf_blame_cpu* cpu = lf_blame_settings.times_spins && lf_is_noted(leaving) ? lf_here() : 0;
  if (cpu && cpu->spin.address && cpu->spin.total.tid == leaving && lf_control.hooks_open_waits)
    lf_end_spin(&cpu->spin);
}
