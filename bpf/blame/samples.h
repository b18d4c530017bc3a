// SPDX-License-Identifier: MIT OR GPL-2.0
// Samples who holds the locks that the target waits for. Each CPU's timer speaks for the task that it
// interrupts, and one CPU for each lock speaks for all else, so that every instant is seen by exactly one
// timer.
#pragma once

#include "bpf/blame/followers.h"
#include "bpf/blame/hooked_holders.h"
#include "bpf/blame/rcu_readers.h"
#include "bpf/blame/unreported.h"
#include "bpf/kernel/spins.h"

enum {
  LF_CPU_IS_GONE_NS = 200 * 1000 * 1000,
  LF_FEW_SETS = 8,
  LF_SETS_IN_A_TICK = 2,
  LF_MAX_SETS_IN_A_TICK = 32
};

__noinline int lf_send_sample(struct lf_tick* tick, __u32 finding, __u64 span) {
  if (!tick) return 0;
  struct lf_lock_sample* sample = lf_reserve_within(LF_FOR_SAMPLES, sizeof *sample);
  if (!sample) return 0;
  *sample = tick->sample;
  sample->finding = finding;
  sample->span = span;
  lf_submit(sample);
  return 0;
}

// For what is nobody's doing.
LF_INLINE int lf_send_once(struct lf_tick* tick, __u32 finding, __u64 span) {
  return tick->sample.covers_off_cpu ? lf_send_sample(tick, finding, span) : 0;
}

// Reports a holder if that is this CPU's job.
__noinline int lf_sample_holder(struct lf_tick* tick, __u64 task, __u32 evidence, __u64 span) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!tick || !cpu) return 0;
  struct lf_lock_sample* sample = &tick->sample;
  const int is_current = task == bpf_get_current_task();
  if (!is_current && !sample->covers_off_cpu) return 0;
  const __u32 state = is_current ? LF_RUNNING : lf_state_of(task);
  if (state == LF_RUNNING && !is_current) return 0;
  sample->tid = lf_tid_of(task);
  sample->evidence = evidence;
  const struct lf_wait* wait = lf_sleeping_wait_of(sample->tid);
  lf_describe_awaited(&sample->awaited, wait);
  if (wait && wait->lock.address != sample->lock.address) lf_keep_following(tick);
  lf_identify(&sample->holder, task);
  if (is_current) {
    cpu->wants_stack |= LF_HOLDS;
  } else {
    sample->switches = lf_switch_count(task);
    if (lf_lacks_throttles(sample->tid, sample->switches, state)) cpu->off_cpu_holder = task;
    lf_note_task(sample->tid);
    if (!lf_contains(&lf_off_cpu_holders, sample->tid)) lf_insert(&lf_off_cpu_holders, sample->tid);
  }
  return lf_send_sample(tick, state, span);
}

// Any task may turn out to be the holder, so this CPU tells what its own is doing.
LF_INLINE int lf_sample_unnamed_holder(struct lf_tick* tick, __u32 holders) {
  struct lf_blame_cpu* cpu = lf_here();
  struct lf_lock_sample* sample = &tick->sample;
  struct lf_hold* hold = lf_hold_at(tick->entry);
  if (hold->is_passed_on && hold->released >= sample->held_since)
    return lf_send_once(tick, LF_HANDOFF, sample->span);
  // Only a semaphore or a percpu-rwsem stays held in user mode.
  sample->tid =
      tick->in_kernel || sample->lock.lock_class != LF_RWSEM_WRITE ? (__u32)bpf_get_current_pid_tgid() : 0;
  if (!cpu || (sample->tid == 0 && !sample->covers_off_cpu)) return 0;
  if (sample->tid != 0) cpu->wants_stack |= LF_MAY_HOLD;
  sample->holders = lf_blame_settings.has_contended_release ? holders : 1;
  sample->readers = holders;
  hold->sampled = tick->time;
  lf_keep_following(tick);
  if (sample->covers_off_cpu) lf_unnamed_at = tick->time;
  if (!lf_control.keeps_history) lf_control.keeps_history = 1;
  return lf_send_sample(tick, LF_NAMED_BY_RELEASE, sample->span);
}

__noinline int lf_sample_hooked_off_cpu(struct lf_tick* tick, __u32 place, __u64 span) {
  const __u64 task =
      tick && LF_HOOKS_SLEEPING_LOCKS ? lf_hooked_holder_off_cpu(tick->sample.lock.address, place) : 0;
  if (task) lf_sample_holder(tick, task, LF_BY_HOOK, span);
  return task != 0;
}

// Returns how many holders the hooks know, on whatever CPU.
__noinline int lf_sample_hooked_holders(struct lf_tick* tick, __u64 span) {
  if (!tick || !LF_HOOKS_SLEEPING_LOCKS) return 0;
  const __u64 lock = tick->sample.lock.address, task = bpf_get_current_task();
  __u32 known = 0;
  if (lf_task_holds(task, lock)) lf_sample_holder(tick, task, LF_BY_HOOK, span);
  for (__u32 place = 0; place < LF_OFF_CPU_PER_LOCK; place++)
    known += lf_sample_hooked_off_cpu(tick, place, span);
  for (__u32 cpu = 0; cpu < LF_MAX_CPUS && cpu < lf_blame_settings.cpu_count; cpu++)
    known += lf_runs_hooked_holder(cpu, lock);
  return known;
}

// How many hold a lock that names no owner. Semaphores and percpu-rwsems do not say.
LF_INLINE __u64 lf_ownerless_holders(const struct lf_lock_id* lock) {
  if (lock->lock_class == LF_RWSEM_WRITE) return lf_holders(LF_RWSEM_READ, lock->address);
  return lf_is_named_by_release(lock->lock_class);
}

// A late tick stands for more time, but hardly for more than a slow one.
LF_INLINE __u64 lf_span_of_tick(__u64 elapsed) {
  return elapsed < lf_blame_settings.slow_period ? elapsed : lf_blame_settings.slow_period;
}

// A spinner stays in the table until its CPU's next tick, and whoever holds the lock by then delays nobody.
LF_INLINE int lf_may_have_old_spinner(const struct lf_tick* tick) {
  return lf_hold_at(tick->entry)->spun_for + 2 * lf_span_of_tick(tick->elapsed) > tick->time;
}

LF_INLINE int lf_sample_sleeping_lock(struct lf_tick* tick) {
  const struct lf_lock_id* lock = &tick->sample.lock;
  const __u32 lock_class = lock->lock_class % 32;
  const __u64 span = tick->sample.span;
  if (lock_class == LF_RWSEM_WRITE && lf_may_have_old_spinner(tick) &&
      LF_LAST_SPINNER(rw_semaphore, lock->address) == 0) {
    if (tick->sample.waiters <= 1 && lf_has_waiters(LF_RWSEM_WRITE, lock->address) == LF_FALSE) return 0;
    if (tick->sample.waiters > 1) tick->sample.waiters--;
  }
  __u64 owner = LF_IS(lock_class, LF_OWNED_CLASSES) ? lf_owner(lock_class, lock->address) : 0;
  if (LF_IS(lock_class, LF_USER_LOCK_CLASSES)) {
    owner = lf_noted_owner(tick->entry, tick->sample.held_since);
    if (!owner && lf_is_idle_futex(lock->address)) return 0;
  }
  if (owner == LF_NO_ANSWER) return lf_send_once(tick, LF_UNKNOWN_HOLDER, span);
  if (owner == LF_OWNER_HAS_EXITED) return lf_send_once(tick, LF_OWNER_EXITED, span);
  if (owner == LF_OWNER_IS_IN_PARENT) return lf_send_once(tick, LF_LOCKED_AT_FORK, span);
  if (owner != 0) return lf_sample_holder(tick, owner, LF_BY_OWNER, span);
  const __u32 holders = lf_ownerless_holders(lock);
  if (holders == 0) return lf_send_once(tick, LF_HANDOFF, span);
  const __u32 known = lf_sample_hooked_holders(tick, span / holders);
  if (known == 0) return lf_sample_unnamed_holder(tick, holders);
  // If the count has dropped since it was read, the missing holder has only let go.
  if (known >= holders || lf_ownerless_holders(lock) < holders) return 0;
  return lf_send_once(tick, LF_UNKNOWN_HOLDER, span / holders * (holders - known));
}

// While no reader delays it, a grace period takes the time that RCU needs to hear from every CPU.
__noinline int lf_sample_grace_period(struct lf_tick* tick) {
  const __u32 only = 0;
  struct lf_rcu_readers* listed =
      lf_looks_for_grace_periods() ? bpf_map_lookup_elem(&lf_rcu_readers, &only) : 0;
  if (!tick || !listed) return 0;
  const int runs_reader = tick->in_kernel && lf_runs_unlisted_rcu_reader();
  lf_ran_rcu_reader_at[lf_within(bpf_get_smp_processor_id(), LF_MAX_CPUS)] = runs_reader ? tick->time : 0;
  lf_list_rcu_readers(listed);
  __u64 readers = listed->count;
  for (__u32 cpu = 0; cpu < LF_MAX_CPUS && cpu < lf_blame_settings.cpu_count; cpu++)
    readers += lf_runs_rcu_reader(cpu, tick->time);
  if (readers == 0) return lf_send_once(tick, LF_UNKNOWN_HOLDER, tick->sample.span);
  const __u64 span = tick->sample.span / readers;
  if (runs_reader) lf_sample_holder(tick, bpf_get_current_task(), LF_BY_OWNER, span);
  for (__u32 i = 0; i < LF_MAX_RCU_READERS && i < listed->count; i++)
    lf_sample_holder(tick, listed->tasks[lf_within(i, LF_MAX_RCU_READERS)], LF_BY_OWNER, span);
  return 0;
}

// A timer cannot fire while interrupts are off, so what no holder explains here stays unknown.
__noinline int lf_sample_spinning_lock(struct lf_tick* tick) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!tick || !cpu) return 0;
  const struct lf_lock_id* lock = &tick->sample.lock;
  const __u64 span = tick->sample.span;
  const __u32 lock_class = lock->lock_class % 32;
  if (tick->sample.covers_off_cpu)
    *(lock_class == LF_SPIN ? &lf_control.spinlock_waiting_ns : &lf_control.rwlock_waiting_ns) +=
        span * tick->sample.waiters;
  const int is_named = LF_IS(lock_class, lf_control.named_spinning_classes);
  if (is_named &&
      !LF_IS(lock_class, lf_watches.classes)) {  // Its release will tell whether this task holds it.
    if (tick->in_kernel && !cpu->spin.is_spinning) cpu->wants_stack |= LF_KEEPS_IT;
    return 0;
  }
  const __u64 readers = lock_class == LF_SPIN ? 0 : lf_holders(LF_RWLOCK_READ, lock->address);
  const int is_free = readers == 0 && lf_holders(LF_SPIN, lock->address) == 0;
  if (lf_may_have_old_spinner(tick) && (is_free || (lf_control.spinlocks_show_waiters &&
                                                    lf_has_waiters(lock_class, lock->address) == LF_FALSE)))
    return 0;
  if (is_free) return lf_send_once(tick, LF_HANDOFF, span);
  // Without hooks, the holder is most likely a task that runs in the kernel and works on that object.
  if (is_named
          ? !(lf_watches.classes & LF_CPU_CLASSES) || !lf_this_cpu_holds(lock->address)
          : !tick->in_kernel || cpu->spin.is_spinning || !lf_has_lock_at_hand(lock->address, cpu->registers))
    return 0;
  const __u64 shares = readers > 1 && readers != LF_NO_ANSWER ? readers : 1;
  return lf_sample_holder(tick, bpf_get_current_task(), is_named ? LF_BY_HOOK : LF_BY_STACK, span / shares);
}

// Whether this CPU speaks for all but the holders that run elsewhere. That is the CPU of the first waiter, or
// for a spinning lock its neighbour, since a waiter may spin with interrupts off.
LF_INLINE int lf_covers_off_cpu(struct lf_contended* contended, int spins, __u64 now) {
  const __u32 own = bpf_get_smp_processor_id(), first = contended->cpu;
  const __u32 chosen = !spins ? first : first == 0 ? 1 : first - 1;
  const struct lf_blame_cpu* cpu = lf_blame_cpu(chosen);
  if (cpu && cpu->tick.time + LF_CPU_IS_GONE_NS + lf_blame_settings.period >= now) return chosen == own;
  if (!spins) contended->cpu = own;
  return !spins;
}

__noinline int lf_sample_lock(struct lf_tick* tick, __u32 entry, __u64 stride) {
  struct lf_contended_set* set = lf_contended_set_at(entry / LF_WAYS);
  __u64 waiters = 0;
  struct lf_contended* contended = set ? lf_contended_in(set, entry, &waiters) : 0;
  if (!tick || !contended) return 0;
  const __u64 followers = contended->followers;
  waiters = waiters > followers ? waiters - followers : 0;
  if (waiters == 0 && !lf_follows_holders(tick)) return 0;
  // A late tick stands for more time, but not for time when nobody waited.
  const __u64 age = tick->time > contended->since ? tick->time - contended->since : 0;
  __u64 span = tick->elapsed * stride;
  if (age < span) span = age > lf_blame_settings.period ? age : lf_blame_settings.period;
  const int spins = LF_IS(contended->lock.lock_class % 32, LF_CPU_CLASSES);
  tick->entry = entry;
  tick->sample = (struct lf_lock_sample){.report = LF_LOCK_SAMPLE,
                                         .covers_off_cpu = lf_covers_off_cpu(contended, spins, tick->time),
                                         .time = tick->time,
                                         .span = span,
                                         .waiters = waiters,
                                         .held_since = lf_held_since(contended, lf_hold_at(entry)),
                                         .lock = contended->lock};
  if (contended->lock.lock_class == LF_GRACE_PERIOD) return lf_sample_grace_period(tick);
  lf_identify_sampled_lock(tick);
  return spins ? lf_sample_spinning_lock(tick) : lf_sample_sleeping_lock(tick);
}

// While many locks have waiters, those that have had them for long take turns, and each sample stands for
// more. So a tick costs about the same however many locks are stuck.
__noinline int lf_sample_set(struct lf_tick* tick, __u32 index, __u64 is_recent) {
  const volatile struct lf_contended_set* set = lf_contended_set_at(index);
  if (!tick || !set || !lf_is_still_busy(index)) return 0;
  const __u64 latest = set->latest, age = !is_recent ? ~0ULL : tick->time > latest ? tick->time - latest : 0;
  __u64 stride = tick->stride;
  for (int halvings = 0;
       halvings < LF_CONTENDED_BITS && stride > 1 && age < 2 * stride * lf_blame_settings.period; halvings++)
    stride /= 2;
  // The bit is set again if a waiter comes just now.
  if (is_recent && stride > 1 && stride == tick->stride && lf_unmark_set(lf_shared.recent_sets, index) &&
      set->latest != latest)
    lf_mark_set(lf_shared.recent_sets, index);
  if (((index - tick->number) & (stride - 1)) != 0 || tick->sampled_sets++ >= LF_MAX_SETS_IN_A_TICK) return 0;
  for (__u32 way = 0; way < LF_WAYS; way++) {
    if (set->words[way] & LF_MAX_WAITERS) lf_sample_lock(tick, index * LF_WAYS + way, stride);
  }
  return 0;
}

__noinline int lf_sample_sets(struct lf_tick* tick, __u32 word) {
  if (!tick) return 0;
  const __u64 first_turn = (tick->number - word * 64) & (tick->stride - 1);
  const __u64 recent = lf_shared.recent_sets[lf_within(word, LF_CONTENDED_SETS / 64)];
  const __u64 due = recent | (first_turn < 64 ? tick->turns << first_turn : 0);
  const __u64 bits = lf_shared.busy_sets[lf_within(word, LF_CONTENDED_SETS / 64)] & due;
  for (__u32 bit = 0; bit < 64 && bits >> bit != 0; bit++) {
    if (bits >> bit & 1) lf_sample_set(tick, word * 64 + bit, recent >> bit & 1);
  }
  return 0;
}

__noinline int lf_choose_stride(struct lf_tick* tick) {
  if (!tick) return 0;
  __u32 busy_sets = 0;
  for (__u32 word = 0; word < LF_CONTENDED_SETS / 64; word++)
    busy_sets += __builtin_popcountll(lf_shared.busy_sets[word]);
  tick->stride = 1;
  for (int doublings = 0; doublings < LF_CONTENDED_BITS &&
                          tick->stride * LF_SETS_IN_A_TICK * 2 <= busy_sets && busy_sets > LF_FEW_SETS;
       doublings++)
    tick->stride *= 2;
  tick->turns = tick->stride < 64 ? ~0ULL / ((1ULL << tick->stride) - 1) : 1;
  return busy_sets != 0;
}

// The kernel allows only eight calls within one another, and the deepest from here takes them all.
LF_INLINE void lf_sample_contended_locks(struct lf_tick* tick, __u64 now, int in_kernel) {
  tick->elapsed = now - tick->time;
  tick->time = now;
  tick->number++;
  tick->in_kernel = in_kernel;
  tick->sampled_sets = 0;
  if (lf_follows_holders(tick)) lf_take_over_followers_sets();
  if (!lf_choose_stride(tick)) return;
  lf_note_waits();
  // Each word comes first in turn, in case there are more sets than one tick may sample.
  for (__u32 i = 0; i < LF_CONTENDED_SETS / 64; i++)
    lf_sample_sets(tick, (tick->number + i) % (LF_CONTENDED_SETS / 64));
}
