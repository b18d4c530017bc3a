// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait for a folio's lock. One that is not up to date is locked for the disk, which is no holder.
#pragma once

#include "bpf/track/unreported/sleeper.h"

LF_INLINE int lf_waits_for_folio(struct lf_unreported_wait* wait, __u64 entry) {
  if (!lf_looks_for(LF_BIT(LF_FOLIO))) return 0;
  const struct wait_page_queue* queued = (void*)(entry - LF_OFFSET(wait_page_queue, wait));
  const __u64 folio = (__u64)BPF_CORE_READ(queued, folio);
  if (BPF_CORE_READ(queued, bit_nr) != (int)bpf_core_enum_value(enum pageflags, PG_locked) ||
      !(lf_word_or_zero(0, folio) >> bpf_core_enum_value(enum pageflags, PG_uptodate) & 1))
    return 0;
  wait->address = folio;
  wait->lock_class = LF_FOLIO;
  return 1;
}
