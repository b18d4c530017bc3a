// SPDX-License-Identifier: MIT OR GPL-2.0
// Finds the holders of a lock that hooks follow. The table of holds leads from a task to its locks, and this
// leads back: to the task that each CPU runs, and to those that left the CPU with the lock.
#pragma once

#include "bpf/blame/state.h"
#include "bpf/track/holds.h"
#include "bpf/track/waits.h"

#define LF_HOOKS_SLEEPING_LOCKS ((lf_watches.classes & ~LF_CPU_CLASSES) != 0)

enum { LF_OFF_CPU_BITS = 12, LF_OFF_CPU_PER_LOCK = 32 };

static __u64 lf_hooked_off_cpu[1 << LF_OFF_CPU_BITS];

LF_INLINE __u64* lf_off_cpu_holder(__u64 lock, __u32 place) {
  const __u32 first = lf_hash(lock, LF_OFF_CPU_BITS) & ~(LF_OFF_CPU_PER_LOCK - 1);
  return &lf_hooked_off_cpu[lf_within(first + place, 1 << LF_OFF_CPU_BITS)];
}

__noinline int lf_replace_off_cpu_holder(__u64 lock, __u64 from, __u64 to) {
  for (__u32 i = 0; LF_HOOKS_SLEEPING_LOCKS && i < LF_OFF_CPU_PER_LOCK; i++) {
    __u64* place = lf_off_cpu_holder(lock, i);
    if (*place == from && __sync_val_compare_and_swap(place, from, to) == from) break;
  }
  return 0;
}

// For each lock that `task` holds.
__noinline int lf_replace_for_each_hold(__u64 task, __u64 from, __u64 to) {
  const int found = LF_HOOKS_SLEEPING_LOCKS ? lf_find_row(task) : -1;
  const struct lf_row* row = found >= 0 ? lf_row_at(found) : 0;
  for (__u32 i = 0; row && i < LF_SLOTS; i++) {
    const __u64 key = row->slots[i].key;
    if (key != 0) lf_replace_off_cpu_holder(lf_key_address(key), from, to);
  }
  return 0;
}

LF_INLINE void lf_switch_hooked_holders(struct task_struct* previous, struct task_struct* next) {
  struct lf_blame_cpu* cpu = lf_here();
  const __u64 leaving = bpf_get_current_task(), coming = lf_address_of(next);
  if (cpu) cpu->running = coming;
  if (previous->pid) lf_replace_for_each_hold(leaving, 0, leaving);
  if (next->pid) lf_replace_for_each_hold(coming, coming, 0);
}

// The holder that is off the CPU in that place, or 0.
LF_INLINE __u64 lf_hooked_holder_off_cpu(__u64 lock, __u32 place) {
  const __u64 task = *lf_off_cpu_holder(lock, place);
  return task && !lf_is_on_cpu(task) && lf_task_holds(task, lock) ? task : 0;
}

__noinline int lf_runs_hooked_holder(__u32 number, __u64 lock) {
  const struct lf_blame_cpu* cpu = lf_blame_cpu(number);
  return cpu && cpu->running && lf_task_holds(cpu->running, lock);
}
