// SPDX-License-Identifier: MIT OR GPL-2.0
// The hooks, for a recording of holds. A hold is sent as it ends, so one that is too short never leaves the
// kernel. By then the stack that took the lock is gone, so that waits in a table.
#define LF_RECORDS_HOLDS
#include "bpf/record/holds.h"
#include "bpf/record/known_stacks.h"
#include "bpf/record/rings.h"
#include "bpf/track/hooks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Not the kernel's own map of stacks, which takes a spinlock that these hooks may be running under.
LF_ARRAY(lf_stacks, struct lf_stack);

// A hook's arguments, its result, a frame pointer, and two return addresses.
enum { LF_WORDS_ABOVE_HOOK = 10 };

struct lf_hold_scratch {
  __u64 is_in_use;
  struct lf_sample sample;
  struct lf_kept kept;
  __u64 above_hook[LF_WORDS_ABOVE_HOOK];
  struct lf_known_stacks known;
};

// A hook can be interrupted or preempted by another. The kernel warns if more than three programs on a CPU
// take a stack at once, and the one on context switches may be the third.
enum { LF_HOLD_SCRATCHES = 2 };

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, LF_HOLD_SCRATCHES);
  __type(key, __u32);
  __type(value, struct lf_hold_scratch);
} lf_hold_scratch SEC(".maps");

LF_INLINE struct lf_hold_scratch* lf_claim_scratch(void) {
#pragma unroll
  for (__u32 i = 0; i < LF_HOLD_SCRATCHES; i++) {
    const __u32 index = i;
    struct lf_hold_scratch* scratch = bpf_map_lookup_elem(&lf_hold_scratch, &index);
    if (scratch && !__sync_lock_test_and_set(&scratch->is_in_use, 1)) return scratch;
  }
  return 0;
}

LF_INLINE void lf_give_back(struct lf_hold_scratch* scratch) {
  lf_order_stores();
  scratch->is_in_use = 0;
}

// On the stack, the address at which a hook returns to its function is next to that function's own.
__noinline __u64 lf_caller_of_hooked(const struct lf_hold_scratch* scratch) {
  if (!lf_stacks_of_hooks_lack_caller() || !scratch) return 0;
  for (int word = 0; word < LF_WORDS_ABOVE_HOOK - 1; word++) {
    for (int frame = 0; frame < LF_FRAMES_OF_HOOK; frame++) {
      if (scratch->known.frames[frame] != 0 && scratch->known.frames[frame] == scratch->above_hook[word])
        return lf_may_be_static_address(scratch->above_hook[word + 1]) ? scratch->above_hook[word + 1] : 0;
    }
  }
  return 0;
}

// Returns 1 + the entry that has these frames, or 0 if there is no room.
__noinline int lf_intern_stack(struct lf_hold_scratch* scratch, __u32 depth) {
  enum { PROBES = 8 };
  if (!lf_settings.takes_stacks_of_holds || !scratch) return 0;
  const __u64 caller = lf_caller_of_hooked(scratch);
  __u64 hash = caller;
  for (__u32 i = 0; i < LF_MAX_FRAMES && i < depth; i++)
    hash = ((hash << 5 | hash >> 59) ^ scratch->known.frames[i]) * 0x517cc1b727220a95ULL;
  for (__u32 probe = 0; hash != 0 && probe < PROBES; probe++) {
    const __u32 index = lf_hash(hash, LF_STACK_BITS) ^ probe;
    struct lf_stack* stack = bpf_map_lookup_elem(&lf_stacks, &index);
    if (!stack) return 0;
    if (stack->hash == 0 && __sync_val_compare_and_swap(&stack->hash, 0, hash) == 0) {
      bpf_probe_read_kernel(stack->frames, sizeof stack->frames, scratch->known.frames);
      stack->depth = depth;
      stack->caller = caller;
    }
    if (*(volatile __u64*)&stack->hash == hash) return index + 1;
  }
  return 0;
}

// The same call of a lock function mostly has the same return addresses and variables just above its hook.
__noinline int lf_set_of_site(const struct lf_hold_scratch* scratch) {
  __u64 sum = 0;
  for (int i = 0; scratch && i < LF_WORDS_ABOVE_HOOK; i++) {
    if (lf_may_be_static_address(scratch->above_hook[i])) sum += scratch->above_hook[i];
  }
  return lf_hash(sum, LF_KNOWN_SET_BITS);
}

__noinline int lf_is_of_filter(__u64 key) {
  for (__u32 i = 0; i < LF_MAX_STEPS && i < lf_program.step_count; i++) {
    if (lf_records_lock(i, key)) return 1;
  }
  return 0;
}

LF_INLINE __u64 lf_site_of_hold(void* context, __u64 key) {
  if (!lf_settings.takes_stacks_of_holds) return 0;
  // Tasks are marked as followed only as the recording starts.
  const struct lf_recording* recording = lf_get_recording();
  if (!recording || (recording->started && !lf_is_followed(bpf_get_current_pid_tgid()))) return 0;
  struct lf_hold_scratch* scratch = lf_is_of_filter(key) ? lf_claim_scratch() : 0;
  if (!scratch) return 0;
  bpf_probe_read_kernel(scratch->above_hook, sizeof scratch->above_hook, context);
  struct lf_known_stacks* known = &scratch->known;
  const __u64 start = lf_address_of(context);
  const __u32 set = lf_unwinds_by_tables() ? lf_set_of_site(scratch) : 0;
  __u32 stack = lf_unwinds_by_tables() ? lf_recognise_stack(known, set, start) : 0;
  if (!stack) {
    const long size = bpf_get_stack(context, known->frames, sizeof known->frames, 0);
    known->depth = size > 0 ? (__u64)size / sizeof known->frames[0] : 0;
    stack = size > 0 ? lf_intern_stack(scratch, known->depth) : 0;
    if (lf_unwinds_by_tables())
      lf_learn_stack(known, set, stack, start, lf_user_registers_of(bpf_get_current_task()));
  }
  lf_give_back(scratch);
  // The verifier knows the type of these, so they take no helper to read.
  const __u64* registers = (const __u64*)bpf_task_pt_regs(bpf_get_current_task_btf());
  const __u64 mark =
      lf_mark_of(registers[LF_USER_IP_AT / sizeof(__u64)], registers[LF_USER_SP_AT / sizeof(__u64)]);
  return mark << 32 | stack;
}

LF_INLINE void lf_on_hold_begin(__u64 key, int slot, __u64 site) {
  __u64* kept = lf_settings.takes_stacks_of_holds ? lf_site_at(key, bpf_get_smp_processor_id(), slot) : 0;
  if (kept) *kept = site;
}

LF_INLINE void lf_on_unmatched_end(struct lf_row* row, __u64 key) {
  struct lf_recording* recording = lf_has_just_ended(row, key) ? 0 : lf_get_recording();
  if (recording && recording->started && lf_is_of_filter(key))
    __sync_fetch_and_add(&recording->unmatched_ends, 1);
}

// Returns 0 if the slot may be of an earlier hold, which another task has ended.
LF_INLINE int lf_on_hold_end(void* context, struct lf_row* row, __u64 key, int slot) {
  const __u64 now = bpf_ktime_get_ns();
  const struct lf_slot* hold = lf_slot_at(row, slot);
  const __u64 since = hold ? hold->epoch : ~0ULL;
  if (since > now || now - since < lf_settings.shortest_hold) return 1;
  struct lf_recording* recording = lf_get_recording();
  if (!recording || !lf_is_followed(bpf_get_current_pid_tgid()) || !lf_is_wanted_here(recording)) return 1;
  if (!lf_is_surely_held(key, since)) return 0;
  struct lf_hold_scratch* scratch = lf_claim_scratch();
  if (!scratch) {
    __sync_fetch_and_add(&lf_shared.overflows, 1);
    return 1;
  }
  lf_describe_task_words(&scratch->sample, lf_program.words & LF_IDENTITY_WORDS);
  if (lf_keeps_hold(&scratch->sample, key, since, now)) {
    lf_describe_hold(&scratch->kept, &scratch->sample, key, bpf_get_smp_processor_id(), slot);
    // The stack of the release is of use only for its user part.
    void* ring = lf_settings.takes_stacks_of_holds ? (void*)&lf_with_stack : &lf_without_stack;
    lf_send_to(ring, context, recording, &scratch->kept, sizeof scratch->kept);
  }
  lf_give_back(scratch);
  return 1;
}
