// SPDX-License-Identifier: MIT OR GPL-2.0
// Decides a lock predicate for lf_subject(). The verifier checks each global function only once.
#pragma once

#include "bpf/filter/sample.h"
#include "bpf/filter/user_locks.h"
#include "bpf/kernel/objects.h"
#include "bpf/track/earlier_calls.h"
#include "bpf/track/holds.h"
#include "bpf/track/waits.h"

#define LF_USES(set, member) ((lf_program.set & LF_BIT(member)) != 0)

LF_INLINE const volatile struct lf_lock* lf_lock_at(__u32 index) {
  return &lf_program.locks[index % LF_MAX_STEPS];
}

LF_INLINE __u32 lf_is_blocking(struct lf_sample* sample, __u64 key, __u32 has_waiters) {
  if (has_waiters != LF_FALSE || !sample->assumes_waiter) return has_waiters;
  if (!sample->assumed_lock) sample->assumed_lock = lf_key_address(key);
  return sample->assumed_lock == lf_key_address(key) ? LF_TRUE : LF_FALSE;
}

LF_INLINE __u32 lf_note_match(struct lf_sample* sample, __u32 index, __u64 key, __u32 truth) {
  if (truth == LF_TRUE && !lf_program.steps[index % LF_MAX_STEPS].negated) {
    sample->matched_step = index + 1;
    sample->matched_class = lf_key_class(key);
    sample->matched_address = lf_key_address(key);
  }
  return truth;
}

LF_INLINE int lf_tests_length(const volatile struct lf_lock* lock) {
  return lf_watches.timed && lock->is_timed;
}

// Whether a hold that began at `since` is as long as test `index` asks.
__noinline int lf_has_length(struct lf_sample* sample, __u32 index, __u64 since) {
  if (!lf_watches.timed || !sample) return 0;
  const volatile struct lf_step* step = &lf_program.steps[index % LF_MAX_STEPS];
  const __u64 now = sample->assumes_time ? sample->words[LF_ASSUMED_TIME] : bpf_ktime_get_ns();
  const __u64 past_low = (now > since ? now - since : 0) - step->low;
  const int is_in_range = past_low <= step->span;
  sample->saw_hold = 1;
  if (!sample->assumes_time) return is_in_range;
  const __u64 change = now + (is_in_range ? step->span + 1 : 0) - past_low;
  if (change > now && (__s64)change > 0 && change - 1 < sample->words[LF_NEXT_CHANGE] - 1)
    sample->words[LF_NEXT_CHANGE] = change;
  return is_in_range;
}

// Whether one candidate, a hold or a wait, makes test `index` true.
__noinline int lf_test_candidate(struct lf_sample* sample, __u32 index, __u64 key, __u64 epoch) {
  if (!LF_USES(ops, LF_TEST_LOCK) || !sample) return LF_UNKNOWN;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  __u32 truth = lock->relation == LF_WAITING ? LF_TRUE : lf_still_held(key, epoch);
  if (truth == LF_FALSE || !lf_is_in_place(&lock->where, lf_program.places, lf_key_address(key)))
    return LF_FALSE;
  if (lf_tests_length(lock) && !lf_has_length(sample, index, epoch)) return LF_FALSE;
  if (LF_USES(relations, LF_BLOCKING) && lock->relation == LF_BLOCKING) {
    const __u32 is_blocking =
        lf_is_blocking(sample, key, lf_has_waiters(lf_key_class(key), lf_key_address(key)));
    if (is_blocking < truth) truth = is_blocking;
  }
  return lf_note_match(sample, index, key, truth);
}

// `address` is 0 unless the test is about one lock.
__noinline int lf_search_row(struct lf_sample* sample, __u32 index, struct lf_row* row, __u64 address) {
  if (lf_program.classes == 0 || !sample || !row) return LF_FALSE;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  __u32 truth = row->overflowed ? LF_UNKNOWN : LF_FALSE;
  for (__u32 i = 0; i < LF_SLOTS; i++) {
    const __u64 key = row->slots[i].key;
    if (key == 0 && lf_tests_length(lock) && lf_key_address(row->slots[i].epoch) == address)
      sample->saw_hold = 1;
    if (key == 0) continue;
    const __u32 lock_class = lf_key_class(key);
    if ((address && lf_key_address(key) != address) || !(lock->tracked >> lock_class & 1)) continue;
    // These end before the task leaves the kernel, so a hook must have been skipped.
    if (sample->in_user_mode && LF_IS(lock_class, LF_CPU_CLASSES | LF_CALL_CLASSES)) {
      row->slots[i].key = 0;
      continue;
    }
    const int verdict = lf_test_candidate(sample, index, key, row->slots[i].epoch);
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

// For a task that has no recorded hold. `address` is 0 unless the test is about one lock.
__noinline int lf_search_earlier_call(struct lf_sample* sample, __u32 index, __u64 address) {
  if (!lf_watches.notes_earlier_calls || !sample) return LF_FALSE;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  __u32 classes = lock->tracked | (lock->percpu ? LF_BIT(LF_PERCPU_READ) : 0);
  if (sample->switching_out) classes &= ~LF_CPU_CLASSES;
  if (address) classes &= ~LF_OWNED_CLASSES;  // The lock's owner word has already answered for these.
  if (classes) classes &= lf_classes_in_doubt(lf_subject(), sample->in_user_mode);
  if (!classes || !address) return classes ? LF_UNKNOWN : LF_FALSE;
  for (__u32 lock_class = LF_MUTEX; lock_class < LF_CLASSES; lock_class++) {
    if (LF_IS(lock_class, classes) && lf_may_still_hold(lf_key(lock_class, address), ~0ULL))
      return LF_UNKNOWN;
  }
  return LF_FALSE;
}

// Not inlined, since on 6.1 lf_answer() has no stack to spare.
__noinline int lf_search_hold_table(struct lf_sample* sample, __u32 index, __u64 address) {
  if (lf_program.classes == 0 || !sample) return LF_FALSE;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if (lock->spin_holder) {
    if (!lf_is_spin_holder(lock->spin_holder - 1U) || sample->in_user_mode || sample->switching_out)
      return LF_FALSE;
    return lf_test_candidate(sample, index, lf_key(LF_SPIN, address), 0);
  }
  if (lf_watches.timed) sample->saw_hold = 0;
  __u32 truth = LF_FALSE;
  if ((lock->tracked & LF_CPU_CLASSES) && !sample->switching_out) {
    struct lf_cpu* cpu = lf_this_cpu();
    if (cpu) truth = lf_search_row(sample, index, &cpu->row, address);
  }
  if (truth != LF_TRUE && (lock->tracked & ~LF_CPU_CLASSES)) {
    const int found = lf_find_row(lf_subject());
    if (found == LF_NO_ROOM_FOR_ROW) return LF_UNKNOWN;
    if (found >= 0) truth = lf_or(truth, lf_search_row(sample, index, lf_row_at(found), address));
  }
  if (truth == LF_FALSE && lf_tests_length(lock)) {
    if (sample->saw_hold) return LF_FALSE;
    if (lock->owner && lf_may_still_hold(lf_key(lock->owner, address), 0)) return LF_UNKNOWN;
  }
  return truth == LF_FALSE && lock->early ? lf_may_hold_from_before(lock->early - 1) : truth;
}

__noinline int lf_test_wait(struct lf_sample* sample, __u32 index, struct lf_wait* wait, __u64 address) {
  if (!LF_USES(relations, LF_WAITING) || !wait || !wait->address) return LF_FALSE;
  if (address && wait->lock.address != address) return LF_FALSE;
  const __u32 classes = wait->classes & lf_lock_at(index)->tracked;
  for (int lock_class = LF_MUTEX; lock_class < LF_WAIT_CLASSES; lock_class++) {
    if (LF_IS(lock_class, classes))
      return lf_test_candidate(sample, index, lf_key(lock_class, wait->lock.address), 0);
  }
  return LF_FALSE;
}

__noinline int lf_search_waits(struct lf_sample* sample, __u32 index, __u64 address) {
  if (!LF_USES(relations, LF_WAITING) || !sample || sample->in_user_mode) return LF_FALSE;
  const __u32 tid = lf_tid_of(lf_subject());
  struct lf_cpu* cpu = lf_this_cpu();
  for (int level = 0; cpu && cpu->spinning_tid == tid && !sample->switching_out && level < LF_NESTED_SPINS;
       level++) {
    if (lf_test_wait(sample, index, &cpu->spins[level], address) == LF_TRUE) return LF_TRUE;
  }
  if (lf_looks_for_spins() && cpu && sample->spins &&
      LF_IS(lf_key_class(cpu->spun_for), lf_lock_at(index)->tracked) &&
      (!address || lf_key_address(cpu->spun_for) == address) &&
      lf_test_candidate(sample, index, cpu->spun_for, 0) == LF_TRUE)
    return LF_TRUE;
  struct lf_wait* wait = lf_sleeping_wait_of(tid);
  if (wait) return lf_test_wait(sample, index, wait, address);
  // The task may wait all the same, if its set in the table was full.
  return lf_way_of(lf_wait_set_of(tid), 0) < 0 ? LF_UNKNOWN : LF_FALSE;
}

// A sample may be an NMI, so it gives up after this many sets of contended locks.
enum { LF_MAX_SETS_SEARCHED = 192, LF_FOUND = 1 << 16 };

// Returns LF_FOUND, or else whether the set has waiters.
__noinline int lf_search_contended_set(struct lf_sample* sample, __u32 index, __u32 set_index) {
  struct lf_contended_set* set = lf_contended_set_at(set_index);
  if (!LF_USES(relations, LF_BLOCKING) || !set || !lf_is_still_busy(set_index)) return 0;
  for (__u32 way = 0; way < LF_WAYS; way++) {
    __u64 waiters;
    const struct lf_contended* entry = lf_contended_in(set, way, &waiters);
    if (!entry || !LF_IS(entry->lock.lock_class % 32, lf_lock_at(index)->contended)) continue;
    if (lf_test_candidate(sample, index, lf_key(entry->lock.lock_class, entry->lock.address), 0) == LF_TRUE)
      return LF_FOUND;
  }
  return 1;
}

// The sum of that, for the sets of one word of lf_shared.busy_sets.
__noinline int lf_search_contended_sets(struct lf_sample* sample, __u32 index, __u32 word) {
  if (!LF_USES(relations, LF_BLOCKING)) return 0;
  const __u64 bits = lf_shared.busy_sets[lf_within(word, LF_CONTENDED_SETS / 64)];
  __u32 sum = lf_shared.zero;
  for (__u32 bit = 0; bit < 64 && bits >> bit != 0; bit++) {
    if (bits >> bit & 1) sum += lf_search_contended_set(sample, index, word * 64 + bit);
  }
  return sum;
}

// An entry may be old, but then its lock has no waiter or another owner.
__noinline int lf_search_spun_rwsems(struct lf_sample* sample, __u32 index) {
  if (!lf_looks_for_spins() || !LF_IS(LF_RWSEM_WRITE, lf_lock_at(index)->contended)) return 0;
  for (__u32 i = 0; i < 1 << LF_SPUN_BITS; i++) {
    const __u64 lock = lf_shared.spun_rwsems[i];
    if (lock && lf_test_candidate(sample, index, lf_key(LF_RWSEM_WRITE, lock), 0) == LF_TRUE) return 1;
  }
  return 0;
}

__noinline int lf_search_contended(struct lf_sample* sample, __u32 index) {
  if (!LF_USES(relations, LF_BLOCKING)) return LF_FALSE;
  if (lf_search_spun_rwsems(sample, index)) return LF_TRUE;
  __u32 sum = 0;
  for (__u32 word = 0; word < LF_CONTENDED_SETS / 64; word++) {
    if (sum > LF_MAX_SETS_SEARCHED) return LF_UNKNOWN;
    sum += lf_search_contended_sets(sample, index, word);
    if (sum >= LF_FOUND) return LF_TRUE;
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
  for (__u32 which = 0; which < LF_MAX_PERCPU_LOCKS && lf_machine.percpu_locks[which]; which++) {
    if (!(lf_lock_at(index)->percpu >> which & 1)) continue;
    int verdict = lf_reads_percpu_lock(which);
    if (verdict == LF_TRUE)
      verdict = lf_test_candidate(sample, index, lf_key(LF_PERCPU_READ, lf_machine.percpu_locks[which]), 0);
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
  const volatile struct lf_machine* machine = &lf_machine;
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

LF_INLINE __u32 lf_test_user_lock(struct lf_sample* sample, __u32 index, __u64 key, __u32 truth,
                                  __u32 has_waiters) {
  if (LF_USES(relations, LF_BLOCKING) && lf_lock_at(index)->relation == LF_BLOCKING && truth == LF_TRUE)
    truth = lf_is_blocking(sample, key, has_waiters);
  return lf_note_match(sample, index, key, truth);
}

// These two are apart, since on 6.1 the calls of one and the frame of the other do not fit on the stack.
__noinline int lf_test_file_lock(struct lf_sample* sample, __u32 index) {
  if (!LF_USES(places, LF_ON_FILE) || !sample) return LF_UNKNOWN;
  __u32 has_waiters = LF_FALSE;
  const __u32 truth = lf_holds_file_lock(lf_lock_at(index), &has_waiters);
  return lf_test_user_lock(sample, index, lf_key(LF_FLOCK_WRITE, lf_lock_at(index)->where.address), truth,
                           has_waiters);
}

__noinline int lf_test_pthread_lock(struct lf_sample* sample, __u32 index) {
  if (!LF_USES(places, LF_IN_PROCESS) || !sample) return LF_UNKNOWN;
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if ((__u64)LF_OF_TASK(lf_subject(), mm) != lock->where.start) return LF_FALSE;
  const __u64 futex = lf_futex_key(lock->where.start, lock->where.address),
              key = lf_key(LF_FUTEX_WRITE, futex);
  if (LF_USES(relations, LF_WAITING) && lock->relation == LF_WAITING)
    return lf_note_match(sample, index, key, lf_waits_for_pthread_lock(lock));
  struct lf_pthread_mutex mutex;
  const __u32 truth = lf_holds_pthread_mutex(lock, &mutex);
  const int asks = LF_USES(relations, LF_BLOCKING) && truth == LF_TRUE;
  return lf_test_user_lock(sample, index, key, truth,
                           asks ? lf_pthread_mutex_has_waiters(&mutex, futex) : LF_FALSE);
}

// Not inlined, since on 6.1 lf_answer() has no stack to spare.
__noinline __u64 lf_address_on_path(__u32 index) {
  return LF_USES(places, LF_ON_PATH) ? lf_follow_path(&lf_lock_at(index)->where, lf_subject()) : 0;
}

LF_INLINE __u32 lf_test_lock(struct lf_sample* sample, __u32 index) {
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if (lf_is_unloaded(&lock->where)) return LF_UNKNOWN;
  if (LF_USES(places, LF_ON_FILE) && lock->where.place == LF_ON_FILE) return lf_test_file_lock(sample, index);
  if (LF_USES(places, LF_IN_PROCESS) && lock->where.place == LF_IN_PROCESS)
    return lf_test_pthread_lock(sample, index);
  __u64 address = lock->where.place == LF_AT_ADDRESS ? lock->where.address : 0;
  if (LF_USES(places, LF_ON_PATH) && lock->where.place == LF_ON_PATH) {
    address = lf_address_on_path(index);
    if (address == 0) return LF_FALSE;
    if (!lf_is_kernel_address(address) || address == LF_NO_ANSWER) return LF_UNKNOWN;
  }
  if (LF_USES(relations, LF_WAITING) && lock->relation == LF_WAITING)
    return lf_search_waits(sample, index, address);

  __u32 truth = LF_FALSE;
  if (lock->owner && !lf_tests_length(lock))
    truth = lf_test_candidate(sample, index, lf_key(lock->owner, address), 0);
  if (truth != LF_TRUE && lock->nesting) {
    truth = lf_is_rcu_reader(sample, lock->nesting);
    if (truth == LF_TRUE) truth = lf_test_candidate(sample, index, lf_key(LF_NO_CLASS, LF_RCU_ADDRESS), 0);
  }
  if (lf_program.classes && truth != LF_TRUE && lock->tracked) {
    truth = lf_or(truth, lf_search_hold_table(sample, index, address));
  }
  if (truth != LF_TRUE && lock->percpu) truth = lf_or(truth, lf_search_percpu_locks(sample, index));
  if (truth != LF_TRUE && lock->contended) truth = lf_or(truth, lf_search_contended(sample, index));
  if (lf_watches.notes_earlier_calls && truth == LF_FALSE)
    truth = lf_search_earlier_call(sample, index, address);
  return truth;
}
