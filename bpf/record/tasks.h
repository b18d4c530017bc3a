// SPDX-License-Identifier: MIT OR GPL-2.0
// What the recorder keeps of a task, and whether it keeps an off-CPU interval.
#pragma once

#include "bpf/abi/record.h"
#include "bpf/filter/verdict.h"
#include "bpf/track/target.h"

const volatile struct lf_settings lf_settings;

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct lf_recording));
} lf_recording SEC(".maps");

LF_INLINE struct lf_recording* lf_get_recording(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&lf_recording, &only);
}

// For each task that is away with an lf_kept.lock_without_waiter, that lock.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} lf_may_block SEC(".maps");

LF_INLINE int lf_is_wanted_cpu(__u32 cpu) { return lf_settings.cpus[cpu % LF_MAX_CPUS / 64] >> cpu % 64 & 1; }

// A task off the CPU has no event, so the filter knows of it only what it knows of any task.
LF_INLINE void lf_describe_off_cpu(struct lf_sample* sample) {
  sample->switching_out = 1;
  sample->unknown_words = ~(LF_TASK_WORDS | LF_BIT(LF_TIME));
  if (lf_program.words & LF_BIT(LF_TIME)) sample->words[LF_TIME] = bpf_ktime_get_ns();
}

// A hold grows while its task is away, so the filter is evaluated at each time at which a length decides
// otherwise. This is true if it is at any of them, and leaves the first such stretch in the sample.
LF_INLINE enum lf_truth lf_verdict_on_interval(struct lf_recording* recording, struct lf_sample* sample) {
  enum { MAX_TURNS = 6 };
  __u64* const words = sample->words;
  enum lf_truth best = LF_FALSE;
  if (lf_watches.timed) {
    sample->assumes_time = 1;
    words[LF_NEXT_CHANGE] = bpf_ktime_get_ns();
    words[LF_TRUE_FROM] = words[LF_TRUE_UNTIL] = 0;
  }
#pragma nounroll
  for (int turn = 0; turn < MAX_TURNS; turn++) {
    words[LF_ASSUMED_TIME] = words[LF_NEXT_CHANGE];
    words[LF_NEXT_CHANGE] = 0;
    const enum lf_truth verdict = lf_verdict(sample);
    if (!lf_watches.timed) return verdict;
    if (verdict == LF_TRUE && words[LF_TRUE_UNTIL]) break;
    if (verdict == LF_TRUE && !words[LF_TRUE_FROM]) words[LF_TRUE_FROM] = words[LF_ASSUMED_TIME];
    if (verdict != LF_TRUE && words[LF_TRUE_FROM] && !words[LF_TRUE_UNTIL])
      words[LF_TRUE_UNTIL] = words[LF_ASSUMED_TIME];
    best = lf_or(best, verdict);
    if (!words[LF_NEXT_CHANGE]) return best;
  }
  // The rest of the off-CPU interval is left out.
  if (best != LF_TRUE) return LF_UNKNOWN;
  if (!words[LF_TRUE_UNTIL]) words[LF_TRUE_UNTIL] = words[LF_NEXT_CHANGE];
  __sync_fetch_and_add(&recording->undecided_switches, 1);
  return LF_TRUE;
}

// Whether to send an off-CPU interval. A holder that blocks nobody yet may come to while it sleeps, so that
// is sent too, with sample->assumed_lock set.
LF_INLINE int lf_keeps_interval(struct lf_recording* recording, struct lf_sample* sample, __u32 tid) {
  enum lf_truth verdict = lf_verdict_on_interval(recording, sample);
  if (LF_USES(relations, LF_BLOCKING) && verdict == LF_FALSE) {
    sample->assumes_waiter = 1;
    if (lf_verdict_on_interval(recording, sample) != LF_TRUE || !sample->assumed_lock) return 0;
    verdict =
        bpf_map_update_elem(&lf_may_block, &tid, &sample->assumed_lock, BPF_ANY) == 0 ? LF_TRUE : LF_UNKNOWN;
  }
  if (verdict == LF_UNKNOWN) __sync_fetch_and_add(&recording->undecided_switches, 1);
  return verdict == LF_TRUE;
}

// As such an off-CPU interval ends: since when its lock has had waiters, or 0.
LF_INLINE __u64 lf_blocking_since(__u32 tid) {
  const __u64* found = LF_USES(relations, LF_BLOCKING) ? bpf_map_lookup_elem(&lf_may_block, &tid) : 0;
  if (!found) return 0;
  const __u64 lock = *found;
  bpf_map_delete_elem(&lf_may_block, &tid);
  const struct lf_contended_set* set = lf_contended_set_of(lock);
  return set ? lf_waited_for_since(set, lock) : 0;
}

struct cfs_rq___throttled {
  __u64 throttled_clock_pelt_time;
  __u64 throttled_clock_self_time;  // Since 6.6. Unlike the other, it does not slow down with the CPU.
} __attribute__((preserve_access_index));

// A task that waits for a CPU hears nothing when its cgroup is throttled, so this tells afterwards. Each
// cgroup has a clock for each CPU, and they start far apart, so that two different ones give no likely
// difference. Since 6.18 (e1fad12dcb66) such a task runs once more before it is throttled, and needs none.
__noinline __u64 lf_throttle_clock_of(__u64 task) {
  if (LF_HAS(task_struct, throttled) || !LF_HAS(cfs_rq___throttled, throttled_clock_pelt_time)) return 0;
  const struct cfs_rq___throttled* queue = (void*)LF_OF_TASK(task, se.cfs_rq);
  const __u64 start = (__u64)lf_hash((__u64)queue, 32) << 32;
  if (LF_HAS(cfs_rq___throttled, throttled_clock_self_time))
    return start + BPF_CORE_READ(queue, throttled_clock_self_time);
  return start + BPF_CORE_READ(queue, throttled_clock_pelt_time);
}

__noinline int lf_process_of_mmap_lock(__u64 lock, __u64 task) {
  const __u64 user = lf_task_with_mmap_lock(lock, task);
  return user ? lf_user_pid(user) : 0;
}

// All of `kept` that does not depend on the event.
LF_INLINE void lf_describe_kept(struct lf_kept* kept, __u64 task, const struct lf_sample* sample) {
  kept->task = lf_tid_of(task);
  kept->cgroup = lf_cgroup_id_of(task);
  lf_read_activity(&kept->activity, task);
  bpf_probe_read_kernel(kept->comm, sizeof kept->comm, (void*)lf_comm_of(task));
  kept->step = sample->matched_step;
  kept->lock = sample->matched_address;
  kept->lock_class = sample->matched_class;
  kept->lock_without_waiter = sample->assumed_lock;
  kept->from = sample->assumes_time ? sample->words[LF_TRUE_FROM] : 0;
  kept->until = sample->assumes_time ? sample->words[LF_TRUE_UNTIL] : 0;
  kept->is_own_mmap_lock = kept->lock == lf_mmap_lock_of(task);
  const int may_be_anothers = !kept->is_own_mmap_lock && LF_IS(kept->lock_class % 32, LF_RWSEM_CLASSES);
  kept->lock_process =
      LF_USES(places, LF_ANYWHERE) && may_be_anothers ? lf_process_of_mmap_lock(kept->lock, task) : 0;
}
