// SPDX-License-Identifier: MIT OR GPL-2.0
// Which holds of lf_subject() the recorder keeps, and what it keeps of one.
#pragma once

#include "bpf/record/tasks.h"

// One entry for each row of the table of holds, and then one for each CPU.
LF_ARRAY(lf_sites, struct lf_row_sites);

// The words that say who a task is, and so stay the same throughout a hold.
#define LF_IDENTITY_WORDS (LF_BIT(LF_PID_TID) | LF_BIT(LF_GID_UID) | LF_BIT(LF_CGROUP) | LF_BIT(LF_COMM))

LF_INLINE __u64* lf_site_at(__u64 key, __u32 cpu, __u64 slot) {
  const __u32 row =
      LF_IS(lf_key_class(key), LF_CPU_CLASSES) ? LF_ROWS + cpu : (__u32)lf_find_row(lf_subject());
  struct lf_row_sites* sites = bpf_map_lookup_elem(&lf_sites, &row);
  if (!sites || slot >= LF_SLOTS) return 0;
  barrier_var(slot);
  return &sites->of_slot[slot];
}

// Whether test `index` is about that lock, and has its holds recorded.
__noinline int lf_records_lock(__u32 index, __u64 key) {
  const volatile struct lf_lock* lock = lf_lock_at(index);
  if (!lf_watches.timed || !lock->is_recorded || !(lock->tracked >> lf_key_class(key) & 1)) return 0;
  if (lf_is_unloaded(&lock->where)) return 0;
  const __u64 address = lf_key_address(key);
  if (lock->where.place == LF_AT_ADDRESS) return lock->where.address == address;
  if (LF_USES(places, LF_ON_PATH) && lock->where.place == LF_ON_PATH)
    return lf_address_on_path(index) == address;
  return lf_is_in_place(&lock->where, lf_program.places, address);
}

// If not, another task may have ended the hold long ago.
__noinline int lf_is_surely_held(__u64 key, __u64 since) {
  return lf_watches.timed && lf_still_held(key, since) == LF_TRUE;
}

// Other locks come and go during a hold, so their tests cannot rule it out.
__noinline int lf_answer_for_hold(struct lf_sample* sample, __u32 index) {
  const volatile struct lf_step* step = &lf_program.steps[index % LF_MAX_STEPS];
  return lf_watches.timed && sample && step->op != LF_TEST_LOCK ? lf_test_field(step, sample) : LF_UNKNOWN;
}

// Whether a test of the filter is true of this hold, and the rest does not rule out its task. `sample` has
// the task's words.
__noinline int lf_keeps_hold(struct lf_sample* sample, __u64 key, __u64 since, __u64 now) {
  if (!lf_watches.timed || !sample) return 0;
  sample->unknown_words = ~LF_IDENTITY_WORDS;
  sample->assumes_time = 1;
  sample->words[LF_ASSUMED_TIME] = sample->words[LF_TRUE_UNTIL] = now;
  sample->words[LF_TRUE_FROM] = since;
  sample->matched_step = 0;
  for (__u32 i = 0; i < LF_MAX_STEPS && i < lf_program.step_count && !sample->matched_step; i++) {
    if (lf_records_lock(i, key)) lf_test_candidate(sample, i, key, since);
  }
  return sample->matched_step &&
         lf_evaluate(&lf_program, sample, &lf_shared.zero, lf_answer_for_hold) != LF_FALSE;
}

__noinline int lf_count_holds(struct lf_row* row) {
  int count = lf_shared.zero;
  for (__u32 i = 0; lf_watches.timed && row && i < LF_SLOTS; i++) count += row->slots[i].key != 0;
  return count;
}

// Tells one system call from the next, as far as their user stacks may differ.
LF_INLINE __u32 lf_mark_of(__u64 user_ip, __u64 user_sp) { return lf_hash(user_ip * 31 + user_sp, 32); }

LF_INLINE __u32 lf_mark_of_call(void) {
  const __u64 registers = lf_user_registers_of(lf_subject());
  return lf_mark_of(lf_word_at(registers + LF_USER_IP_AT), lf_word_at(registers + LF_USER_SP_AT));
}

// After lf_keeps_hold().
__noinline int lf_describe_hold(struct lf_kept* kept, const struct lf_sample* sample, __u64 key, __u32 cpu,
                                int slot) {
  if (!lf_watches.timed || !kept || !sample) return 0;
  __builtin_memset(kept, 0, sizeof *kept);
  lf_describe_kept(kept, lf_subject(), sample);
  const __u32 lock_class = lf_key_class(key);
  kept->has_waiters = LF_IS(lock_class, LF_CALL_CLASSES | LF_BIT(LF_SRCU_READ))
                          ? LF_UNKNOWN
                          : lf_has_waiters(lock_class, lf_key_address(key));
  kept->flags = LF_IS_HOLD;
  kept->cpu = cpu;
  struct lf_cpu* its_cpu = bpf_map_lookup_elem(&lf_cpus, &cpu);
  if (lf_count_holds(lf_row_at(lf_find_row(lf_subject()))) + lf_count_holds(lf_row_of(its_cpu)) > 1)
    kept->flags |= LF_IS_NESTED;
  const __u64* site = lf_settings.takes_stacks_of_holds ? lf_site_at(key, cpu, slot) : 0;
  if (!site) return 0;
  kept->stack = (__u32)*site;
  if (*site >> 32 == lf_mark_of_call()) kept->flags |= LF_IS_IN_SAME_CALL;
  return 0;
}
