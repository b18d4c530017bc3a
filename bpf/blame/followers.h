// SPDX-License-Identifier: MIT OR GPL-2.0
// A holder may itself wait, for a lock that the target does not. So every other wait that can sleep is
// counted too, as a follower. Their locks are sampled only for a while after a sample has found one of the
// target's locks with a holder that waits, or with one that has yet to be named.
#pragma once

#include "bpf/blame/state.h"
#include "bpf/track/wait_updates.h"

// The sets that followers have joined since the timers last took them over.
static __u64 lf_followers_sets[LF_CONTENDED_SETS / 64];
static __u64 lf_follows_until;

LF_INLINE int lf_follow_wait(struct lf_wait* wait) {
  if (!(wait->classes & LF_CPU_CLASSES) && lf_join_as_follower(wait))
    lf_mark_set(lf_followers_sets, (wait->entry - 1U) / LF_WAYS);
  return 0;
}

LF_INLINE int lf_follows_holders(const struct lf_tick* tick) { return tick->time < lf_follows_until; }

// Has followers' locks sampled for a while, at least until this tick's lock has had its next turn.
LF_INLINE void lf_keep_following(const struct lf_tick* tick) {
  enum { LINGER_NS = 200 * 1000 * 1000 };
  const __u64 needed = tick->time + 2 * tick->stride * lf_blame_settings.period;
  if (tick->sample.waiters != 0 && lf_follows_until < needed + LINGER_NS / 2)
    lf_follows_until = needed + LINGER_NS;
}

__noinline int lf_take_over_followers_sets(void) {
  for (__u32 word = 0; word < LF_CONTENDED_SETS / 64; word++) {
    if (!lf_followers_sets[word]) continue;
    const __u64 joined = __sync_lock_test_and_set(&lf_followers_sets[word], 0);
    __sync_fetch_and_or(&lf_shared.busy_sets[word], joined);
    // Among many stuck locks, a short wait would otherwise end before its turn came.
    __sync_fetch_and_or(&lf_shared.recent_sets[word], joined);
  }
  return 0;
}
