// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait for one of RCU's grace periods. Nothing but the sleeper's callers tells it.
#pragma once

#include "bpf/track/unreported/sleeper.h"

// At a context switch, the first few frames are those of the tracepoint and the scheduler.
struct lf_callers {
  __u64 frames[16];
};

LF_INLINE int lf_looks_for_grace_periods(void) { return lf_watches.grace_periods.rcu_data_offset != 0; }

__noinline int lf_is_in_grace_period_function(__u64 frame) {
  for (__u32 i = 0; i < LF_GRACE_PERIOD_FUNCTIONS; i++) {
    if (lf_returns_to(frame, &lf_watches.grace_periods.functions[i])) return 1;
  }
  return 0;
}

__noinline int lf_waits_for_grace_period(struct lf_unreported_wait* wait, const struct lf_callers* callers) {
  if (!lf_looks_for_grace_periods() || !wait || !callers) return 0;
  for (__u32 i = 0; i < sizeof callers->frames / sizeof callers->frames[0]; i++) {
    if (!lf_is_in_grace_period_function(callers->frames[i])) continue;
    *wait = (struct lf_unreported_wait){.address = LF_RCU_ADDRESS, .lock_class = LF_GRACE_PERIOD};
    return 1;
  }
  return 0;
}
