// SPDX-License-Identifier: MIT OR GPL-2.0
// The maps that a filter's programs share, and how to read a hold from them.
#pragma once

#include "bpf/lock_state.h"

// The task whose locks are tested. An includer may name another, if that one is off the CPU.
#ifndef lf_subject
#define lf_subject() bpf_get_current_task()
#endif

const volatile struct lf_program lf_program SEC(LF_PROGRAM_SECTION) = {};
struct lf_shared lf_shared SEC(LF_SHARED_SECTION) = {};

// The loader creates these, sized for the filter.
#define LF_ARRAY(name, value_type)    \
  struct {                            \
    __uint(type, BPF_MAP_TYPE_ARRAY); \
    __uint(max_entries, 1);           \
    __type(key, __u32);               \
    __type(value, value_type);        \
  } name SEC(".maps")

LF_ARRAY(lf_rows, struct lf_row);
LF_ARRAY(lf_cpus, struct lf_cpu);

LF_INLINE __u32 lf_hash(__u64 address, int bits) { return address * 0x9e3779b97f4a7c15ULL >> (64 - bits); }

LF_INLINE struct lf_row* lf_row_at(__u32 index) { return bpf_map_lookup_elem(&lf_rows, &index); }

LF_INLINE struct lf_cpu* lf_this_cpu(void) {
  const __u32 cpu = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&lf_cpus, &cpu);
}

enum { LF_HAS_NO_ROW = -1, LF_NO_ROOM_FOR_ROW = -2 };

// The index of a task's row, or one of those two.
__noinline int lf_find_row(__u64 task) {
  int absent = LF_NO_ROOM_FOR_ROW;
  for (__u32 probe = 0; probe < LF_ROW_PROBES; probe++) {
    const __u32 index = lf_hash(task, LF_ROW_BITS) ^ probe;
    const struct lf_row* row = lf_row_at(index);
    if (!row) return LF_HAS_NO_ROW;
    if (row->task == task) return index;
    if (row->task == 0) absent = LF_HAS_NO_ROW;
  }
  return absent;
}

LF_INLINE struct lf_handoff* lf_handoff_of(__u64 key) {
  return &lf_shared.handoffs[lf_hash(key, LF_HANDOFF_BITS)];
}

// Whether no other task has released a counted hold on its taker's behalf.
LF_INLINE __u32 lf_not_handed_off(__u64 key, __u64 since) {
  const struct lf_handoff* handoff = lf_handoff_of(key);
  if (handoff->doubted <= since) return LF_TRUE;
  return handoff->key == key && handoff->voided > since ? LF_FALSE : LF_UNKNOWN;
}

// Hooks nominate, and the lock's words check: a free lock ends a hold, but a busy one proves nothing.
LF_INLINE __u32 lf_still_held(__u64 key, __u64 since) {
  const __u32 lock_class = lf_key_class(key);
  if (LF_IS(lock_class, LF_OWNED_CLASSES)) {
    const __u64 owner = lf_owner(lock_class, lf_key_address(key));
    if (owner == LF_NO_ANSWER) return LF_UNKNOWN;
    return owner == lf_subject() ? LF_TRUE : LF_FALSE;
  }
  if (LF_IS(lock_class, LF_SELF_COUNTING_CLASSES)) {
    const __u32 busy = lf_any_bit(lf_holders(lock_class, lf_key_address(key)), ~0ULL);
    if (busy != LF_TRUE) return busy;
  }
  return LF_IS(lock_class, LF_COUNTED_CLASSES & ~LF_CPU_CLASSES) ? lf_not_handed_off(key, since) : LF_TRUE;
}

// This CPU's run queue, which is the way to its other per-CPU variables when kallsyms lists none.
LF_INLINE __u64 lf_this_runqueue(void) {
  const struct task_struct* task = (void*)bpf_get_current_task();
  return LF_HAS(task_struct, se.cfs_rq) ? (__u64)BPF_CORE_READ(task, se.cfs_rq, rq) : 0;
}

// This CPU's reader count of a watched percpu-rwsem, or LF_NO_ANSWER.
LF_INLINE __u64 lf_percpu_readers(__u32 which) {
  const __u64 counters =
      lf_word_at(lf_program.machine.percpu_locks[which] + LF_OFFSET(percpu_rw_semaphore, read_count));
  const __u64 cpu_offset = lf_word_at(lf_this_runqueue() + lf_program.machine.cpu_offset_offset);
  if (counters == LF_NO_ANSWER || cpu_offset == LF_NO_ANSWER) return LF_NO_ANSWER;
  return lf_half_word_at(counters + cpu_offset);
}
