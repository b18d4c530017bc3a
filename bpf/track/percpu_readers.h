// SPDX-License-Identifier: MIT OR GPL-2.0
// Follows the readers of percpu-rwsems. They are inlined, but only the running task moves a CPU's count,
// so what it moved by between two context switches is that task's.
#pragma once

#include "bpf/kernel/machine.h"
#include "bpf/track/hold_updates.h"

#define LF_EACH_PERCPU_LOCK(which) \
  for (__u32 which = 0; (which) < LF_MAX_PERCPU_LOCKS && lf_machine.percpu_locks[which]; (which)++)

// Moves what the current task has added to this CPU's count into its row, and clamps the depth there.
// Returns 0 if a context switch came between, which has then done the moving.
__noinline int lf_settle_percpu_depth(__u32 which, int at_least, int at_most) {
  struct lf_cpu* cpu = lf_this_cpu();
  if (!cpu || cpu->switches == 0) return 1;
  which %= LF_MAX_PERCPU_LOCKS;
  const __u64 switches = *(volatile __u64*)&cpu->switches;
  const __u64 readers = lf_percpu_readers(which);
  if (readers == LF_NO_ANSWER) return 1;
  const int change = readers - cpu->percpu_bases[which];
  if (change == 0 && at_least == 0 && at_most > 0) return 1;
  struct lf_row* row = lf_task_row();
  if (*(volatile __u64*)&cpu->switches != switches) return 0;
  // In this order, a sample in between sees too little rather than too much.
  __sync_fetch_and_add(&cpu->percpu_bases[which], change);
  if (!row) return 1;
  const int depth = row->percpu_depths[which] + change;
  row->percpu_depths[which] = depth < at_least ? at_least : depth > at_most ? at_most : depth;
  return 1;
}

enum { LF_DEEPEST = 127 };

LF_INLINE void lf_start_counting(struct lf_cpu* cpu) {
  if (cpu->switches != 0) return;
  LF_EACH_PERCPU_LOCK(which) cpu->percpu_bases[which] = lf_percpu_readers(which);
  cpu->switches = 1;
}

enum lf_percpu_event { LF_WOKEN_AS_READER, LF_STARTS_WAKING, LF_HAS_WOKEN };

// A writer counts the readers that it wakes on its own CPU, so both sides need correcting.
LF_INLINE int lf_correct_percpu_depth(__u64 lock, const enum lf_percpu_event event) {
  LF_EACH_PERCPU_LOCK(which) {
    if (lf_machine.percpu_locks[which] != lock) continue;
    struct lf_row* row = lf_task_row();
    if (!row) return 0;
    if (event == LF_STARTS_WAKING) {
      row->percpu_waking |= 1 << which;
      return 0;
    }
    const int reads = event == LF_WOKEN_AS_READER;
    if (!lf_settle_percpu_depth(which, reads, reads ? LF_DEEPEST : 0)) {
      lf_settle_percpu_depth(which, reads, reads ? LF_DEEPEST : 0);
    }
    if (!reads) row->percpu_waking &= ~(1 << which);
    return 0;
  }
  return 0;
}
