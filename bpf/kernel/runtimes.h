// SPDX-License-Identifier: MIT OR GPL-2.0
// What BPF knows of the runtimes whose locks stalls/model/user_waits.cpp lists.
#pragma once

#include "bpf/abi/gil.h"
#include "bpf/abi/why.h"
#include "bpf/kernel/tasks.h"

// The task that has the GIL on whose futex the current one is about to sleep, or 0. The GIL's waiter mostly
// gets it without being woken.
__noinline __u64 lf_gil_owner(__u64 futex) {
  const __u64 waiter = bpf_get_current_task();
  struct lf_gil gil = {};
  for (__u32 which = 0; which < LF_GIL_PLACES && !lf_is_held_gil(&gil); which++)
    bpf_probe_read_user(&gil, sizeof gil, (void*)lf_place_of_gil(futex, which));
  for (__u32 i = 0; lf_is_held_gil(&gil) && i < LF_THREAD_STATE_WORDS; i++) {
    __u64 ids[2];
    bpf_probe_read_user(ids, sizeof ids, (void*)gil.holder + i * sizeof(__u64));
    if (ids[0] >> 32 == 0 || ids[1] - 1 >= LF_MAX_TASKS) continue;
    const __u64 task = lf_find_task(waiter, LF_OF_TASK(waiter, thread_pid, level), ids[1]);
    if (task && LF_OF_TASK(task, mm) == LF_OF_TASK(waiter, mm) &&
        lf_is_pthread_of(ids[0], (__u64)LF_OF_TASK(task, clear_child_tid)))
      return task;
  }
  return 0;
}

// Only a user stack tells a runtime's lock from idling, and a machine has too many sleepers to unwind them
// all. So why and watch pick those out by the name of their program.
__noinline int lf_runtime_of(__u64 task) {
  __u32 name = 0;
  bpf_probe_read_kernel(&name, sizeof name, LF_OF_TASK(task, mm, exe_file, f_path.dentry, d_name.name));
#define LF_STARTS(text) (name == (text[0] | text[1] << 8 | text[2] << 16 | (__u32)text[3] << 24))
  if (LF_STARTS("python") || LF_STARTS("uwsgi")) return LF_PYTHON;
  if (LF_STARTS("java") || LF_STARTS("jsvc")) return LF_JAVA;
  return LF_STARTS("postgres") ? LF_POSTGRES : LF_NO_RUNTIME;
#undef LF_STARTS
}
