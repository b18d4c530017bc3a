// SPDX-License-Identifier: MIT OR GPL-2.0
// Reads the memory of a task that is not the current one, through its page tables. That takes no lock.
#pragma once

#include "arch/page_tables.h"
#include "bpf/kernel/tasks.h"

// Where the kernel's map of all memory has that byte of a task's, or 0 if its page is not in memory.
__noinline __u64 lf_translate(__u64 direct_map, __u64 task, __u64 address) {
  const __u64 top = direct_map ? (__u64)LF_OF_TASK(task, mm, pgd) : 0;
  if (!top) return 0;
  struct lf_page_walk walk = lf_start_page_walk(top, direct_map, address);
  for (int level = 0; level < LF_MAX_PAGE_TABLE_LEVELS && !walk.is_done; level++)
    lf_continue_page_walk(&walk, lf_word_or_zero(0, walk.place));
  return walk.is_done ? walk.place : 0;
}

// An aligned word, or 0.
__noinline __u64 lf_user_word(__u64 direct_map, __u64 task, __u64 address) {
  const __u64 place = lf_translate(direct_map, task, address);
  return place ? lf_word_or_zero(0, place) : 0;
}
