// SPDX-License-Identifier: MIT OR GPL-2.0
// A writer that waits for a VMA's readers, since 6.15. It holds mmap_lock, so each mm has at most one.
#pragma once

#include "bpf/track/unreported/sleeper.h"

LF_INLINE int lf_waits_for_vma(struct lf_unreported_wait* wait, __u64 task) {
  if (!lf_looks_for(LF_BIT(LF_VMA)) || !LF_HAS(mm_struct, vma_writer_wait)) return 0;
  const struct mm_struct* mm = LF_OF_TASK(task, mm);
  if (!mm || (__u64)BPF_CORE_READ(mm, vma_writer_wait.task) != task) return 0;
  wait->address = (__u64)mm + LF_OFFSET(mm_struct, vma_writer_wait);
  wait->lock_class = LF_VMA;
  return 1;
}
