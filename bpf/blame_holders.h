// SPDX-License-Identifier: MIT OR GPL-2.0
// Samples who holds the locks that the target waits for. Each CPU's timer reports the task that it
// interrupts, and a lock's home CPU reports all else, so every instant is seen by exactly one timer.
#pragma once

#include "bpf/blame_waits.h"
#include "bpf/task_state.h"

struct task_struct___delayed {
  struct sched_entity___delayed {
    unsigned char sched_delayed;
  } __attribute__((preserve_access_index)) se;
} __attribute__((preserve_access_index));

struct task_struct___proxy {
  void* blocked_on;
} __attribute__((preserve_access_index));

enum { LF_PARKING_BITS = 12, LF_PARKED_PER_LOCK = 32, LF_MARK_BITS = 12 };
enum { LF_HOME_IS_GONE_NS = 200 * 1000 * 1000 };

// The hold table leads from a task to its locks. This leads back, for holders that are off the CPU.
static __u64 lf_parked[1 << LF_PARKING_BITS];
// Tasks whose stacks are wanted when they next run. BPF can unwind only a task that the kernel hands it.
static __u64 lf_marked[1 << LF_MARK_BITS];

LF_INLINE __u64* lf_parking_place(__u64 lock, __u32 place) {
  const __u32 first = lf_hash(lock, LF_PARKING_BITS) & ~(LF_PARKED_PER_LOCK - 1);
  return &lf_parked[lf_within(first + place, 1 << LF_PARKING_BITS)];
}

__noinline int lf_repark(__u64 lock, __u64 from, __u64 to, __u32 places) {
  for (__u32 i = 0; i < LF_PARKED_PER_LOCK && i < places; i++) {
    __u64* place = lf_parking_place(lock, i);
    if (*place == from && __sync_val_compare_and_swap(place, from, to) == from) break;
  }
  return 0;
}

LF_INLINE int lf_is_tracked(const struct lf_lock_id* lock) {
  return lf_program.classes != 0 && (lock->process != 0 || lf_blame_settings.selected_count != 0);
}

// A waiting reader is parked too: it is given the lock as it is woken, before any hook runs. A crowd of
// those must leave room for holders.
__noinline int lf_park_or_unpark(__u64 task, __u64 from, __u64 to) {
  const struct lf_wait* wait = lf_wait_of(task);
  if (wait && wait->reads && lf_is_tracked(&wait->lock))
    lf_repark(wait->lock.address, from, to, LF_PARKED_PER_LOCK / 2);
  const int found = lf_find_row(task);
  const struct lf_row* row = found >= 0 ? lf_row_at(found) : 0;
  for (__u32 i = 0; row && i < LF_SLOTS; i++) {
    const __u64 key = row->slots[i].key;
    if (key != 0) lf_repark(lf_key_address(key), from, to, LF_PARKED_PER_LOCK);
  }
  return 0;
}

SEC("tp_btf/sched_switch")
int lf_blame_switch(__u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  struct task_struct* next = (void*)arguments[2];
  const __u64 task = lf_address_of(next);
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu) return 0;
  cpu->running = task;
  if (cpu->spin.address) lf_abandon_wait(&cpu->spin);

  if (lf_program.classes & ~LF_CPU_CLASSES) {
    const __u64 leaving = bpf_get_current_task();
    if (((struct task_struct___facts*)previous)->pid) lf_park_or_unpark(leaving, 0, leaving);
    if (((struct task_struct___facts*)next)->pid) lf_park_or_unpark(task, task, 0);
  }

  __u64* mark = &lf_marked[lf_hash(task, LF_MARK_BITS)];
  if (*mark != task) return 0;
  *mark = 0;
  struct lf_stack* stack = lf_reserve_stack(LF_HOLDER_STACK, task, lf_switch_count(task));
  if (!stack) return 0;
  stack->depth = lf_depth(bpf_get_task_stack(next, stack->frames, sizeof stack->frames, 0));
  lf_submit(stack);
  return 0;
}

// One timer's look at one lock.
struct lf_look {
  struct lf_lock_id lock;
  __u64 time, span, waiters;
};

__noinline int lf_report_sighting(struct lf_look* look, __u64 task, __u32 state, __u32 shares) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!look || !cpu) return 0;
  struct lf_sighting* sighting = lf_reserve(sizeof *sighting);
  if (!sighting) {
    __sync_fetch_and_add(&lf_losses.lost_reports, 1);
    return 0;
  }
  *sighting = (struct lf_sighting){.report = LF_SIGHTING,
                                   .state = state,
                                   .time = look->time,
                                   .span = look->span * shares,
                                   .waiters = look->waiters,
                                   .task = task,
                                   .moment = look->time,
                                   .lock = look->lock};
  if (state < LF_HANDOFF) {
    lf_identify(&sighting->holder, task);
    const struct lf_wait* wait = lf_wait_of(task);
    if (wait && wait->lock.address != look->lock.address) sighting->awaited = wait->lock;
    if (state == LF_RUNNING) {
      cpu->stack_wanted = 1;
    } else {
      sighting->moment = lf_switch_count(task);
      lf_marked[lf_hash(task, LF_MARK_BITS)] = task;
    }
  }
  lf_submit(sighting);
  return 0;
}

__noinline int lf_state_of(__u64 task) {
  if (lf_is_on_cpu(task)) return LF_RUNNING;
  const struct task_struct___facts* facts = (void*)task;
  const int is_delayed = LF_HAS(task_struct___delayed, se.sched_delayed) &&
                         BPF_CORE_READ((struct task_struct___delayed*)task, se.sched_delayed);
  const __u64 blocked_on = LF_HAS(task_struct___proxy, blocked_on)
                               ? (__u64)BPF_CORE_READ((struct task_struct___proxy*)task, blocked_on)
                               : 0;
  return lf_could_run(BPF_CORE_READ(facts, __state), BPF_CORE_READ_BITFIELD_PROBED(facts, on_rq), is_delayed,
                      blocked_on)
             ? lf_runnable_state(task)
             : LF_SLEEPING;
}

// Reports a holder if that is this CPU's job. One that has yet to notice is part of the handoff,
// unless its cgroup keeps it from running.
__noinline int lf_report_holder(struct lf_look* look, __u64 task, int at_home) {
  if (!look) return 0;
  __u32 state = lf_state_of(task);
  if (state == LF_RUNNING ? task != bpf_get_current_task() : !at_home) return 0;
  const struct lf_wait* wait = lf_wait_of(task);
  if (wait && wait->lock.address == look->lock.address && state != LF_THROTTLED) state = LF_HANDOFF;
  return lf_report_sighting(look, task, state, 1);
}

__noinline int lf_may_still_hold(__u64 key, __u64 since) { return lf_still_held(key, since) != LF_FALSE; }

__noinline int lf_row_has_lock(struct lf_row* row, __u64 lock) {
  for (__u32 i = 0; row && i < LF_SLOTS; i++) {
    const __u64 key = row->slots[i].key;
    if (key != 0 && lf_key_address(key) == lock && !LF_IS(lf_key_class(key), LF_OWNED_CLASSES) &&
        lf_may_still_hold(key, row->slots[i].since)) {
      return 1;
    }
  }
  return 0;
}

// For a sleeping lock that does not record its holders.
__noinline int lf_is_holder(__u64 task, __u64 lock) {
  const struct lf_wait* wait = lf_wait_of(task);
  if (wait && wait->reads && wait->lock.address == lock) {
    // On PREEMPT_RT a woken reader takes the lock itself.
    return !LF_IS_REALTIME && BPF_CORE_READ((struct task_struct___facts*)task, __state) == 0;
  }
  const int found = lf_find_row(task);
  return found >= 0 && lf_row_has_lock(lf_row_at(found), lock);
}

__noinline int lf_visit_parked(struct lf_look* look, __u32 place) {
  const __u64 task = look ? *lf_parking_place(look->lock.address, place) : 0;
  if (!look || !task || lf_is_on_cpu(task) || !lf_is_holder(task, look->lock.address)) return 0;
  lf_report_holder(look, task, 1);
  return 1;
}

__noinline int lf_runs_holder(__u32 number, __u64 lock) {
  const struct lf_blame_cpu* cpu = lf_blame_cpu(number);
  return cpu && cpu->running && lf_is_holder(cpu->running, lock);
}

// Reports the holders that are off the CPU. Returns how many holders are known, those included.
LF_INLINE __u32 lf_take_census(struct lf_look* look) {
  __u32 known = 0;
  for (__u32 place = 0; place < LF_PARKED_PER_LOCK; place++) known += lf_visit_parked(look, place);
  for (__u32 cpu = 0; cpu < LF_MAX_CPUS && cpu < lf_blame_settings.cpu_count; cpu++)
    known += lf_runs_holder(cpu, look->lock.address);
  return known;
}

// The hooks keep the holder of a named spinlock in a word of its own, and not in the CPU's row.
__noinline int lf_holds_named_spinlock(__u64 lock) {
  for (__u32 i = 0; i < LF_MAX_SELECTED && i < lf_blame_settings.selected_count; i++) {
    const volatile struct lf_lock* named = lf_lock_at(i);
    if (named->spin_holder && named->address == lock) return lf_is_spin_holder(named);
  }
  return 0;
}

// A timer cannot fire while interrupts are off, so these get no census: what no holder explains is unknown.
LF_INLINE void lf_look_at_spinning_lock(struct lf_look* look, int at_home) {
  const __u64 lock = look->lock.address;
  const __u64 readers = look->lock.family == LF_SPIN ? 0 : lf_holders(LF_RWLOCK_READ, lock);
  struct lf_cpu* cpu = lf_this_cpu();
  if (readers == 0 && lf_holders(LF_SPIN, lock) == 0) {
    if (at_home) lf_report_sighting(look, 0, LF_HANDOFF, 1);
  } else if (lf_holds_named_spinlock(lock) || (cpu && lf_row_has_lock(&cpu->row, lock))) {
    if (readers > 1 && readers != LF_NO_ANSWER) look->span /= readers;
    lf_report_sighting(look, bpf_get_current_task(), LF_RUNNING, 1);
  }
}

// How many hold a lock that names no owner. Semaphores and percpu-rwsems do not say.
LF_INLINE __u64 lf_ownerless_holders(const struct lf_lock_id* lock) {
  if (lock->family == LF_RWSEM_WRITE) return lf_holders(LF_RWSEM_READ, lock->address);
  return LF_IS(lock->family, LF_OWNED_CLASSES) ? 0 : 1;
}

LF_INLINE int lf_look_at_lock(struct lf_look* look, int at_home) {
  const __u32 family = look->lock.family % LF_CLASSES;
  if (LF_IS(family, LF_CPU_CLASSES)) {
    lf_look_at_spinning_lock(look, at_home);
    return 0;
  }
  const __u64 owner = LF_IS(family, LF_OWNED_CLASSES) ? lf_owner(family, look->lock.address) : 0;
  if (owner == LF_NO_ANSWER) return at_home && lf_report_sighting(look, 0, LF_UNKNOWN_HOLDER, 1);
  if (owner != 0) return lf_report_holder(look, owner, at_home);
  const __u32 holders = lf_ownerless_holders(&look->lock);
  if (holders == 0) return at_home && lf_report_sighting(look, 0, LF_HANDOFF, 1);

  look->span /= holders;
  const int tracked = lf_is_tracked(&look->lock);
  const __u64 task = bpf_get_current_task();
  if (tracked && lf_is_holder(task, look->lock.address)) lf_report_holder(look, task, 0);
  if (!at_home) return 0;
  const __u32 known = tracked ? lf_take_census(look) : 0;
  // One that let go during the census was known.
  if (known < holders && (!tracked || lf_ownerless_holders(&look->lock) >= holders))
    lf_report_sighting(look, 0, LF_UNKNOWN_HOLDER, holders - known);
  return 0;
}

__noinline int lf_look_at_queue(__u32 index, __u64 now, __u64 elapsed) {
  const __u64 word = lf_queue_words[lf_within(index, LF_QUEUES)];
  struct lf_queue* queue = &lf_queues[lf_within(index, LF_QUEUES)];
  struct lf_look look = {queue->lock, now, elapsed, word & LF_QUEUE_LENGTH};
  if (look.waiters == 0 || word - look.waiters != lf_queue_tag(look.lock.address)) return 0;
  // A late tick stands for more time, but not for time when nobody waited.
  const __u64 age = now > queue->since ? now - queue->since : 0;
  if (age < look.span) look.span = age > lf_blame_settings.period ? age : lf_blame_settings.period;
  const struct lf_blame_cpu* home = lf_blame_cpu(queue->home);
  if (!home || home->last_tick + LF_HOME_IS_GONE_NS + lf_blame_settings.period < now)
    queue->home = bpf_get_smp_processor_id();
  return lf_look_at_lock(&look, queue->home == bpf_get_smp_processor_id());
}

__noinline int lf_look_at_line(__u32 line, __u64 now, __u64 elapsed) {
  const __u32 first = lf_within(line, LF_QUEUES / LF_WAYS) * LF_WAYS;
  __u64 all = 0;
#pragma unroll
  for (__u32 way = 0; way < LF_WAYS; way++) all |= lf_queue_words[first + way];
  for (__u32 way = 0; (all & LF_QUEUE_LENGTH) && way < LF_WAYS; way++)
    lf_look_at_queue(first + way, now, elapsed);
  return 0;
}

SEC("perf_event")
int lf_blame_tick(struct bpf_perf_event_data* context) {
  struct lf_blame_cpu* cpu = lf_here();
  if (!cpu || lf_stopped) return 0;
  const __u64 task = bpf_get_current_task();
  const __u64 now = bpf_ktime_get_ns();
  const __u64 elapsed = cpu->last_tick ? now - cpu->last_tick : lf_blame_settings.period;
  cpu->last_tick = now;
  cpu->running = task;
  cpu->stack_wanted = 0;

  // A task in user mode waits for no lock.
  const int stale = context->regs.cs & 3 ? lf_find_wait(task) : -1;
  if (stale >= 0) {
    if (lf_wait_at(stale)->address) lf_abandon_wait(lf_wait_at(stale));
    lf_release_wait(stale);
  }

  for (__u32 line = 0; line < LF_QUEUES / LF_WAYS; line++) lf_look_at_line(line, now, elapsed);
  if (cpu->stack_wanted) lf_report_own_stack(context, LF_HOLDER_STACK, task, now);
  return 0;
}
