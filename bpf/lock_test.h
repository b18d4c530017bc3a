// SPDX-License-Identifier: MIT OR GPL-2.0
// Decides a lock predicate for lf_subject(). The verifier checks each global function only once.
#pragma once

#include "bpf/contention.h"
#include "bpf/hold_table.h"
#include "bpf/page_heads.h"
#include "bpf/sample.h"

#define LF_USES(set, member) ((lf_program.set & LF_BIT(member)) != 0)

LF_INLINE const volatile struct lf_lock* lf_lock_at(__u32 index) {
  return &lf_program.locks[index % LF_MAX_STEPS];
}

LF_INLINE __u64 lf_slab_cache_of(__u64 address) {
  const __u64 frame = (address - lf_program.machine.direct_map) >> 12;
  const __u64 page = lf_program.machine.vmemmap + frame * bpf_core_type_size(struct page);
  const __u64 info = lf_word_at(page + (LF_HAS(page, compound_head) ? LF_OFFSET(page, compound_head)
                                                                    : LF_OFFSET(page___7, compound_info)));
  return info == LF_NO_ANSWER ? 0 : lf_word_at(lf_head_page(page, info) + LF_OFFSET(slab, slab_cache));
}

// Run queues, zones and mms are known by a pointer that leads back to them, which needs no symbols.
LF_INLINE int lf_is_in_place(const volatile struct lf_lock* lock, __u64 address) {
  if (LF_USES(places, LF_IN_SLAB) && lock->place == LF_IN_SLAB)
    return lf_slab_cache_of(address) == lock->address;
  if (LF_USES(places, LF_IN_RUNQUEUE) && lock->place == LF_IN_RUNQUEUE) {
    const __u64 runqueue = address - LF_OFFSET(rq, __lock);
    return lf_word_at(runqueue + LF_OFFSET(rq, cfs.rq)) == runqueue;
  }
  if (LF_USES(places, LF_IN_ZONE) && lock->place == LF_IN_ZONE) {
    const __u64 zone = address - LF_OFFSET(zone, lock);
    const __u64 offset =
        zone - lf_word_at(zone + LF_OFFSET(zone, zone_pgdat)) - LF_OFFSET(pglist_data, node_zones);
    return offset < bpf_core_field_size(((struct pglist_data*)0)->node_zones) &&
           offset % bpf_core_type_size(struct zone) == 0;
  }
  if (LF_USES(places, LF_IN_MM) && lock->place == LF_IN_MM) {
    const struct mm_struct* mm = (void*)(address - LF_OFFSET(mm_struct, mmap_lock));
    return BPF_CORE_READ(mm, owner, mm) == mm;
  }
  return 1;
}

// Whether one candidate, a hold or a wait, makes test `index` true.
__noinline int lf_judge(struct lf_sample* sample, __u32 index, __u64 key, __u64 since) {
  if (!LF_USES(ops, LF_TEST_LOCK) || !sample) return LF_UNKNOWN;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  __u32 truth = lock->relation == LF_WAITING ? LF_TRUE : lf_still_held(key, since);
  if (truth == LF_FALSE || !lf_is_in_place(lock, lf_key_address(key))) return LF_FALSE;
  if (LF_USES(relations, LF_BLOCKING) && lock->relation == LF_BLOCKING) {
    const __u32 has_waiters = lf_has_waiters(lf_key_class(key), lf_key_address(key));
    if (has_waiters < truth) truth = has_waiters;
  }
  if (truth == LF_TRUE && !lf_program.steps[index % LF_MAX_STEPS].negated) {
    sample->matched_step = index + 1;
    sample->matched_class = lf_key_class(key);
    sample->matched_address = lf_key_address(key);
  }
  return truth;
}

// The class that a recorded wait counts as for this test, or LF_NO_CLASS.
__noinline int lf_class_of_wait(__u32 wanted, __u32 classes, __s64 distance) {
  if (!LF_USES(relations, LF_WAITING)) return LF_NO_CLASS;
  // On PREEMPT_RT, a writer first waits for the rt-mutex inside the lock.
  if (LF_IS_REALTIME && (classes & LF_BIT(LF_RT_MUTEX)) && (__u64)distance == LF_OFFSET(rwbase_rt, rtmutex)) {
    classes = LF_BIT(LF_RWSEM_WRITE) | LF_BIT(LF_RT_RWLOCK_WRITE);
  } else if (distance != 0) {
    return LF_NO_CLASS;
  }
  for (int lock_class = LF_MUTEX; lock_class < LF_CLASSES; lock_class++) {
    if (LF_IS(lock_class, wanted & classes)) return lock_class;
  }
  return LF_NO_CLASS;
}

// `address` is 0 unless the test is about one lock.
__noinline int lf_search_row(struct lf_sample* sample, __u32 index, struct lf_row* row, __u64 address) {
  if (lf_program.classes == 0 || !sample || !row) return LF_FALSE;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  __u32 truth = row->overflowed ? LF_UNKNOWN : LF_FALSE;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    __u64 key = row->slots[i].key;
    if (key == 0) continue;
    __u32 lock_class = lf_key_class(key);
    const __u64 distance = address ? lf_key_address(key) - address : 0;
    if (lock->relation == LF_WAITING) {
      if (lock_class < LF_SLEEPING_WAIT || sample->in_user_mode) continue;
      lock_class = lf_class_of_wait(lock->tracked, row->slots[i].since, distance);
      if (lock_class == LF_NO_CLASS) continue;
      key = lf_key(lock_class, lf_key_address(key) - distance);
    } else if (distance != 0 || !(lock->tracked >> lock_class & 1)) {
      continue;
    }
    // These end before the task leaves the kernel, so a hook must have been skipped.
    if (sample->in_user_mode &&
        LF_IS(lock_class, LF_CPU_CLASSES | LF_BIT(LF_RCU_WRITE) | LF_BIT(LF_SRCU_WRITE))) {
      row->slots[i].key = 0;
      continue;
    }
    const int verdict = lf_judge(sample, index, key, row->slots[i].since);
    if (verdict == LF_TRUE) return LF_TRUE;
    if (verdict != LF_FALSE) truth = LF_UNKNOWN;
  }
  return truth;
}

// Until those who held a lock before we attached have let go, any task could be one of them.
LF_INLINE __u32 lf_may_hold_from_before(__u32 entry) {
  entry %= LF_MAX_EARLY;
  if (lf_shared.early[entry].holders <= 0) return LF_FALSE;
  const __u64 key = lf_shared.early[entry].key;
  if (lf_holders(lf_key_class(key), lf_key_address(key)) != 0) return LF_UNKNOWN;
  lf_shared.early[entry].holders = 0;
  return LF_FALSE;
}

// Whether this CPU took a named spinlock last, and has not been seen to release it.
LF_INLINE int lf_is_spin_holder(const volatile struct lf_lock* lock) {
  return lf_shared.spin_holders[(lock->spin_holder - 1U) % LF_MAX_WATCHED].cpu ==
         bpf_get_smp_processor_id() + 1;
}

LF_INLINE __u32 lf_search_hold_table(struct lf_sample* sample, __u32 index, __u64 address) {
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if (lock->spin_holder) {
    if (!lf_is_spin_holder(lock) || sample->in_user_mode || sample->switching_out) return LF_FALSE;
    return lf_judge(sample, index, lf_key(LF_SPIN, address), 0);
  }
  __u32 truth = LF_FALSE;
  if (lock->relation != LF_WAITING && (lock->tracked & LF_CPU_CLASSES) && !sample->switching_out) {
    struct lf_cpu* cpu = lf_this_cpu();
    if (cpu) truth = lf_search_row(sample, index, &cpu->row, address);
  }
  if (truth != LF_TRUE && (lock->relation == LF_WAITING || (lock->tracked & ~LF_CPU_CLASSES))) {
    const int found = lf_find_row(lf_subject());
    if (found == LF_NO_ROOM_FOR_ROW) return LF_UNKNOWN;
    if (found >= 0) truth = lf_or(truth, lf_search_row(sample, index, lf_row_at(found), address));
  }
  return truth == LF_FALSE && lock->early ? lf_may_hold_from_before(lock->early - 1) : truth;
}

__noinline int lf_search_contended(struct lf_sample* sample, __u32 index) {
  if (!LF_USES(relations, LF_BLOCKING)) return LF_FALSE;
  const __u32 classes = lf_lock_at(index)->contended;
  for (__u32 i = 0; i < LF_MAX_CONTENDED && i < *(volatile __u64*)&lf_shared.contended_end; i++) {
    const __u64 entry = lf_shared.contended[i];
    if ((entry & LF_MOST_WAITERS) == 0) continue;
    const __u64 key = lf_contended_key(entry);
    if ((classes >> lf_key_class(key) & 1) && lf_judge(sample, index, key, 0) == LF_TRUE) return LF_TRUE;
  }
  return lf_shared.uncounted_waiters > 0 ? LF_UNKNOWN : LF_FALSE;
}

// Readers of a percpu-rwsem are inlined, but each moves this CPU's count while it runs.
__noinline int lf_reads_percpu_lock(__u32 which) {
  struct lf_cpu* cpu = LF_USES(classes, LF_PERCPU_READ) ? lf_this_cpu() : 0;
  if (!cpu) return LF_UNKNOWN;
  which %= LF_MAX_PERCPU_LOCKS;
  const __u64 readers = lf_percpu_readers(which);
  const int found = lf_find_row(lf_subject());
  if (readers == LF_NO_ANSWER || found == LF_NO_ROOM_FOR_ROW) return LF_UNKNOWN;
  const struct lf_row* row = found >= 0 ? lf_row_at(found) : 0;
  if (row && (row->percpu_waking >> which & 1)) return LF_FALSE;
  const int depth = (int)(readers - cpu->percpu_bases[which]) + (row ? row->percpu_depths[which] : 0);
  // It has dropped a hold from before we attached.
  if (depth < 0) cpu->percpu_bases[which] += depth;
  return depth > 0 ? LF_TRUE : LF_FALSE;
}

__noinline int lf_search_percpu_locks(struct lf_sample* sample, __u32 index) {
  if (!LF_USES(classes, LF_PERCPU_READ)) return LF_FALSE;
  __u32 truth = LF_FALSE;
  for (__u32 which = 0; which < LF_MAX_PERCPU_LOCKS && lf_program.machine.percpu_locks[which]; which++) {
    if (!(lf_lock_at(index)->percpu >> which & 1)) continue;
    int verdict = lf_reads_percpu_lock(which);
    if (verdict == LF_TRUE)
      verdict = lf_judge(sample, index, lf_key(LF_PERCPU_READ, lf_program.machine.percpu_locks[which]), 0);
    if (verdict == LF_TRUE) return LF_TRUE;
    if (verdict != LF_FALSE) truth = LF_UNKNOWN;
  }
  return truth;
}

__noinline int lf_is_rcu_reader(struct lf_sample* sample, __u32 nesting) {
  if (!LF_USES(ops, LF_TEST_LOCK) || !sample) return LF_UNKNOWN;
  const struct task_struct* task = (void*)lf_subject();
  if (nesting == LF_RCU_TRACE_NESTING) {
    if (!LF_HAS(task_struct, trc_reader_nesting)) return LF_FALSE;
    return BPF_CORE_READ(task, trc_reader_nesting) > sample->own_rcu_trace_levels ? LF_TRUE : LF_FALSE;
  }
  if (!LF_HAS(task_struct, rcu_read_lock_nesting)) return LF_UNKNOWN;
  const int depth = BPF_CORE_READ(task, rcu_read_lock_nesting) - sample->own_rcu_levels;
  if (depth <= 0) return LF_FALSE;
  if (!sample->interrupted) return LF_TRUE;

  // The sample may have landed in hooks of ours, each of which runs in a read section.
  const volatile struct lf_machine* machine = &lf_program.machine;
  // Each hook also turns migration off, or where a tracepoint cannot be preempted, preemption.
  const int stops_migration =
      machine->has_function_hooks || (machine->has_tracepoint_hooks && machine->tracepoints_are_preemptible);
  int at_most_ours = stops_migration ? BPF_CORE_READ(task, migration_disabled) : 0;
  for (__u32 i = 0; machine->has_function_hooks && i < LF_MAX_HOOK_EDGES; i++) {
    if (sample->words[LF_IP] - machine->hook_edges[i].begin >= machine->hook_edges[i].size) continue;
    at_most_ours++;
    break;
  }
  if (machine->has_tracepoint_hooks && !machine->tracepoints_are_preemptible)
    at_most_ours += (lf_preempt_count() & LF_PREEMPT_BITS) != 0;
  // Where they are preemptible, a clock can land in the recorder's own programs too.
  const int in_hook = (machine->has_function_hooks || machine->has_tracepoint_hooks ||
                       machine->tracepoints_are_preemptible) &&
                      BPF_CORE_READ(task, bpf_ctx) != 0;
  if (in_hook && depth == 1) return LF_FALSE;
  return depth > at_most_ours ? LF_TRUE : LF_UNKNOWN;
}

// The lock at the end of a path: 0 if there is a NULL on the way, or LF_NO_ANSWER.
LF_INLINE __u64 lf_follow_path(const volatile struct lf_lock* lock, __u64 task) {
  __u64 object = task;
  for (__u32 hop = 0; hop < LF_MAX_HOPS && hop < lock->hop_count; hop++) {
    object = lf_word_at(object + lock->hops[hop]);
    if (object == 0 || object == LF_NO_ANSWER) return object;
  }
  return object + lock->address;
}

LF_INLINE __u32 lf_test_lock(struct lf_sample* sample, __u32 index) {
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if (lock->module_node &&
      lf_word_at(lf_word_at(lock->module_node) + LF_OFFSET(kernfs_node, id)) != lock->module_id) {
    return LF_UNKNOWN;
  }
  __u64 address = lock->place == LF_AT_ADDRESS ? lock->address : 0;
  if (LF_USES(places, LF_ON_PATH) && lock->place == LF_ON_PATH) {
    address = lf_follow_path(lock, lf_subject());
    if (address == 0) return LF_FALSE;
    if (address >> 56 != 0xff || address == LF_NO_ANSWER) return LF_UNKNOWN;
  }

  __u32 truth = lock->owner ? lf_judge(sample, index, lf_key(lock->owner, address), 0) : LF_FALSE;
  if (truth != LF_TRUE && lock->nesting) {
    truth = lf_is_rcu_reader(sample, lock->nesting);
    if (truth == LF_TRUE) truth = lf_judge(sample, index, lf_key(LF_NO_CLASS, LF_RCU_ADDRESS), 0);
  }
  if (lf_program.classes && truth != LF_TRUE && lock->tracked) {
    truth = lf_or(truth, lf_search_hold_table(sample, index, address));
  }
  if (truth != LF_TRUE && lock->percpu) truth = lf_or(truth, lf_search_percpu_locks(sample, index));
  if (truth != LF_TRUE && lock->contended) truth = lf_or(truth, lf_search_contended(sample, index));
  return truth;
}
