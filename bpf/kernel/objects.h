// SPDX-License-Identifier: MIT OR GPL-2.0
// The objects that locks are in.
#pragma once

#include "bpf/abi/page_heads.h"
#include "bpf/abi/unreported.h"
#include "bpf/kernel/activity.h"
#include "bpf/kernel/machine.h"
#include "kallsyms/lock_functions.h"

// The first page of the slab that an address is in, if it is in one.
LF_INLINE __u64 lf_slab_of(__u64 address) {
  const __u64 frame = (address - lf_machine.direct_map) >> LF_PAGE_SHIFT;
  const __u64 page = lf_machine.vmemmap + frame * bpf_core_type_size(struct page);
  const __u64 info = lf_word_at(page + (LF_HAS(page, compound_head) ? LF_OFFSET(page, compound_head)
                                                                    : LF_OFFSET(page___7, compound_info)));
  return info == LF_NO_ANSWER ? 0 : lf_head_page(page, info);
}

LF_INLINE __u64 lf_cache_of(__u64 slab) { return slab ? lf_word_at(slab + LF_OFFSET(slab, slab_cache)) : 0; }

// Whether the lock at `address` is the member that this entry of lf_machine.object_tests stands for.
__noinline int lf_is_in_object(__u32 index, __u64 address) {
  if (lf_machine.object_tests[0].check_count == 0 && lf_machine.object_tests[0].stride == 0) return 0;
  const volatile struct lf_object_test* test = &lf_machine.object_tests[index % LF_MAX_OBJECT_TESTS];
  const __u64 object = address - test->member;
  __u64 start = test->array == LF_IN_VMEMMAP ? lf_machine.vmemmap : 0;
  if (test->array == LF_IN_SLAB_CACHE) {
    const __u64 slab = lf_slab_of(address);
    if (lf_cache_of(slab) != test->cache) return 0;
    start = lf_machine.direct_map +
            ((slab - lf_machine.vmemmap) / bpf_core_type_size(struct page) << LF_PAGE_SHIFT);
  }
  if (!lf_is_element(test, object, start)) return 0;
  for (__u32 i = 0; i < LF_CHECKS && i < test->check_count; i++) {
    const __u64 value = lf_value_from(&test->checks[i][0], object, lf_word_or_zero, 0);
    if (value == 0 || value != lf_value_from(&test->checks[i][1], object, lf_word_or_zero, 0)) return 0;
  }
  return 1;
}

LF_INLINE __u64 lf_mmap_lock_in(__u64 mm) { return mm + LF_OFFSET(mm_struct, mmap_lock); }

LF_INLINE __u64 lf_mmap_lock_of(__u64 task) {
  return lf_mmap_lock_in((__u64)BPF_CORE_READ((struct task_struct*)task, mm));
}

// A task whose mmap_lock is at `address`, or 0. Without CONFIG_MEMCG, only `candidate` can be found.
LF_INLINE __u64 lf_task_with_mmap_lock(__u64 address, __u64 candidate) {
  const struct mm_struct* mm = (void*)(address - LF_OFFSET(mm_struct, mmap_lock));
  const __u64 owner = LF_HAS(mm_struct, owner) ? (__u64)BPF_CORE_READ(mm, owner) : candidate;
  // A bad read is slow, and most other locks have no pointer there.
  return lf_is_kernel_address(owner) && lf_mmap_lock_of(owner) == address ? owner : 0;
}

// For a place that is a set of locks. Run queues, zones and mms are known by a pointer that leads back to
// them, which needs no symbols. The verifier drops the code for all but `places`.
LF_INLINE int lf_is_in_place(const volatile struct lf_location* where, __u32 places, __u64 address) {
  if ((places & LF_BIT(LF_IN_SLAB)) && where->place == LF_IN_SLAB)
    return lf_cache_of(lf_slab_of(address)) == where->address;
  if ((places & LF_BIT(LF_IN_OBJECT)) && where->place == LF_IN_OBJECT)
    return lf_is_in_object(where->address, address);
  if ((places & LF_BIT(LF_IN_RUNQUEUE)) && where->place == LF_IN_RUNQUEUE) {
    const __u64 runqueue = address - LF_OFFSET(rq, __lock);
    return lf_word_at(runqueue + LF_OFFSET(rq, cfs.rq)) == runqueue;
  }
  if ((places & LF_BIT(LF_IN_ZONE)) && where->place == LF_IN_ZONE) {
    const __u64 zone = address - LF_OFFSET(zone, lock);
    const __u64 offset =
        zone - lf_word_at(zone + LF_OFFSET(zone, zone_pgdat)) - LF_OFFSET(pglist_data, node_zones);
    return offset < bpf_core_field_size(((struct pglist_data*)0)->node_zones) &&
           offset % bpf_core_type_size(struct zone) == 0;
  }
  if ((places & LF_BIT(LF_IN_MM)) && where->place == LF_IN_MM) return lf_task_with_mmap_lock(address, 0) != 0;
  return 1;
}

// Whether a task's wait on the futex with this key is for that lock of a process. In shared memory, the key
// is another.
LF_INLINE int lf_is_futex_in(const volatile struct lf_location* where, __u64 key, __u64 waiter) {
  if (key == lf_futex_key(where->start, where->address)) return 1;
  return (__u64)LF_OF_TASK(waiter, mm) == where->start &&
         lf_word_at(lf_user_registers_of(waiter) + lf_argument_at(0, 0)) == where->address;
}

// A thread that has the address space of the process with that struct pid, or 0. That follows it through
// exec. The main thread has none if it has exited before the others.
LF_INLINE __u64 lf_thread_with_mm(__u64 pid) {
  enum { MAX_THREADS_TRIED = 4 };
  const __u64 link = lf_word_or_zero(0, pid + LF_OFFSET(pid, tasks));
  const __u64 leader = link - LF_OFFSET(task_struct, pid_links);
  __u64 thread = leader;
  for (int i = 0; link && i < MAX_THREADS_TRIED; i++) {
    if (lf_word_or_zero(0, thread + LF_OFFSET(task_struct, mm))) return thread;
    thread = lf_word_or_zero(0, thread + LF_OFFSET(task_struct, thread_node)) -
             LF_OFFSET(task_struct, thread_node);
    // The list's head is no thread.
    if (lf_word_or_zero(0, thread + LF_OFFSET(task_struct, group_leader)) != leader) break;
  }
  return 0;
}

// The lock at the end of a path: 0 if there is a NULL on the way, or LF_NO_ANSWER.
LF_INLINE __u64 lf_follow_path(const volatile struct lf_location* where, __u64 task) {
  __u64 object = where->start ? where->start : task;
  if (where->starts_at_pid) object = lf_thread_with_mm(object);
  if (object == 0) return 0;
  for (__u32 hop = 0; hop < LF_MAX_HOPS && hop < where->hop_count; hop++) {
    object = lf_word_at(object + where->hops[hop]);
    if (object == 0 || object == LF_NO_ANSWER) return object;
  }
  return object + where->address;
}

LF_INLINE int lf_is_unloaded(const volatile struct lf_location* where) {
  return where->module_node &&
         lf_word_at(lf_word_at(where->module_node) + LF_OFFSET(kernfs_node, id)) != where->module_id;
}
