// SPDX-License-Identifier: MIT OR GPL-2.0
// The maps that all of one command's programs share. lockfilter::Tracker creates them, sized for what is
// tracked.
#pragma once

#include "bpf/abi/target.h"
#include "bpf/abi/tracking.h"
#include "bpf/kernel/types.h"

#define LF_ARRAY(name, value_type)    \
  struct {                            \
    __uint(type, BPF_MAP_TYPE_ARRAY); \
    __uint(max_entries, 1);           \
    __type(key, __u32);               \
    __type(value, value_type);        \
  } name SEC(".maps")

const volatile struct lf_watches lf_watches SEC(LF_WATCHES_SECTION) = {};
struct lf_shared lf_shared SEC(LF_SHARED_SECTION) = {};

LF_ARRAY(lf_cpus, struct lf_cpu);

LF_INLINE struct lf_cpu* lf_this_cpu(void) {
  const __u32 cpu = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&lf_cpus, &cpu);
}

LF_INLINE struct lf_row* lf_row_of(struct lf_cpu* cpu) {
  if (!cpu) return 0;
  barrier_var(cpu);  // Or the compiler adds to it before it is checked.
  return &cpu->row;
}

// Keeps the compiler from dropping the mask that the verifier needs.
LF_INLINE __u64 lf_within(__u64 index, const __u64 size) {
  barrier_var(index);
  return index & (size - 1);
}

// Returns whether it was there before.
LF_INLINE int lf_insert(struct lf_task_set* set, __u32 tid) {
  return __sync_fetch_and_or(&set->words[tid % LF_MAX_TASKS / 64], 1ULL << tid % 64) >> tid % 64 & 1;
}

LF_INLINE void lf_remove(struct lf_task_set* set, __u32 tid) {
  __sync_fetch_and_and(&set->words[tid % LF_MAX_TASKS / 64], ~(1ULL << tid % 64));
}
