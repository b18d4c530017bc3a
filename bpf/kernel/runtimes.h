// SPDX-License-Identifier: MIT OR GPL-2.0
// What BPF knows of the runtimes whose locks stalls/model/user_waits.cpp lists.
#pragma once

#include "bpf/abi/gil.h"
#include "bpf/abi/target.h"
#include "bpf/abi/why.h"
#include "bpf/kernel/activity.h"
#include "bpf/kernel/user_memory.h"

// The thread of the waiter's process whose pthread_t and number are at that address, or 0.
__noinline __u64 lf_thread_named_at(__u64 direct_map, __u64 waiter, __u64 address) {
  const __u64 number = lf_user_word(direct_map, waiter, address + sizeof(__u64));
  if (number - 1 >= LF_MAX_TASKS) return 0;
  const __u64 task = lf_find_task(waiter, LF_OF_TASK(waiter, thread_pid, level), number);
  return task && LF_OF_TASK(task, mm) == LF_OF_TASK(waiter, mm) &&
                 lf_is_pthread_of(lf_user_word(direct_map, waiter, address),
                                  (__u64)LF_OF_TASK(task, clear_child_tid))
             ? task
             : 0;
}

// The task that has the GIL on whose futex another sleeps, or 0. The GIL's waiter mostly gets it without
// being woken.
__noinline __u64 lf_gil_owner(__u64 direct_map, __u64 waiter) {
  const __u64 futex = lf_word_at(lf_user_registers_of(waiter) + lf_argument_at(0, 0));
  struct lf_gil gil = {};
  for (__u32 which = 0; which < LF_GIL_PLACES && !lf_is_held_gil(&gil); which++) {
    const __u64 place = lf_place_of_gil(futex, which);
    gil.interval_us = lf_user_word(direct_map, waiter, place);
    gil.holder = lf_user_word(direct_map, waiter, place + __builtin_offsetof(struct lf_gil, holder));
    gil.is_locked = lf_user_word(direct_map, waiter, place + __builtin_offsetof(struct lf_gil, is_locked));
  }
  for (__u32 i = 0; lf_is_held_gil(&gil) && i < LF_THREAD_STATE_WORDS; i++) {
    const __u64 task = lf_thread_named_at(direct_map, waiter, gil.holder + i * sizeof(__u64));
    if (task) return task;
  }
  return 0;
}

// Only a user stack tells a runtime's lock from idling, and a machine has too many sleepers to unwind them
// all. So why and watch pick those out by the name of their program.
__noinline int lf_runtime_of(__u64 task) {
  __u32 name = 0;
  bpf_probe_read_kernel(&name, sizeof name, LF_OF_TASK(task, mm, exe_file, f_path.dentry, d_name.name));
#define LF_STARTS(text) (name == ((text)[0] | (text)[1] << 8 | (text)[2] << 16 | (__u32)(text)[3] << 24))
  if (LF_STARTS("python") || LF_STARTS("uwsgi")) return LF_PYTHON;
  if (LF_STARTS("java") || LF_STARTS("jsvc")) return LF_JAVA;
  return LF_STARTS("postgres") ? LF_POSTGRES : LF_NO_RUNTIME;
#undef LF_STARTS
}
