// SPDX-License-Identifier: MIT OR GPL-2.0
// Our rewrite of the design of the lock_held() patches proposed for perf, to measure against. It is not
// perf's code. Each acquire has an exit hook and each release an entry hook, and holds live in an LRU hash.
#include "bpf/kernel/types.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct hold {
  __u64 lock;  // 0 for an owner's total.
  __u64 owner;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 64);
  __type(key, __u64);
  __type(value, __u8);
} wanted SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 16384);
  __type(key, struct hold);
  __type(value, __u32);
} holds SEC(".maps");

const volatile int any_of_kind;

static __always_inline void count_up(const struct hold* hold) {
  const __u32 one = 1;
  __u32* depth = bpf_map_lookup_elem(&holds, hold);
  if (depth) {
    ++*depth;
  } else {
    bpf_map_update_elem(&holds, hold, &one, BPF_ANY);
  }
}

static __always_inline int count_down(const struct hold* hold) {
  __u32* depth = bpf_map_lookup_elem(&holds, hold);
  if (depth && --*depth == 0) bpf_map_delete_elem(&holds, hold);
  return depth != 0;
}

static __always_inline __u64 current_owner(int per_cpu) {
  return per_cpu ? bpf_get_smp_processor_id() : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline int acquired(__u64 lock, int per_cpu) {
  if (!any_of_kind && !bpf_map_lookup_elem(&wanted, &lock)) return 0;
  const __u64 owner = current_owner(per_cpu);
  count_up(&(struct hold){lock, owner});
  if (any_of_kind) count_up(&(struct hold){0, owner});
  return 0;
}

static __always_inline int released(__u64 lock, int per_cpu) {
  const __u64 owner = current_owner(per_cpu);
  if (count_down(&(struct hold){lock, owner}) && any_of_kind) count_down(&(struct hold){0, owner});
  return 0;
}

#define PAIR(acquire, release, per_cpu)                               \
  SEC("?fexit/" #acquire) int on_##acquire(const __u64* arguments) {  \
    return acquired(arguments[0], per_cpu);                           \
  }                                                                   \
  SEC("?fentry/" #release) int on_##release(const __u64* arguments) { \
    return released(arguments[0], per_cpu);                           \
  }

PAIR(mutex_lock, mutex_unlock, 0)
PAIR(down_read, up_read, 0)
PAIR(down_write, up_write, 0)
PAIR(_raw_spin_lock, _raw_spin_unlock, 1)
