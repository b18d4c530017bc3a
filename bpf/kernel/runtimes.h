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

// The state of the thread that has the GIL on whose futex a task sleeps, or 0.
__noinline __u64 lf_gil_holder(__u64 direct_map, __u64 waiter) {
  const __u64 futex = lf_word_at(lf_user_registers_of(waiter) + lf_argument_at(0, 0));
  struct lf_gil gil = {};
  for (__u32 which = 0; which < LF_GIL_PLACES; which++) {
    const __u64 place = lf_place_of_gil(futex, which);
    gil.interval_us = lf_user_word(direct_map, waiter, place);
    gil.holder = lf_user_word(direct_map, waiter, place + __builtin_offsetof(struct lf_gil, holder));
    gil.is_locked = lf_user_word(direct_map, waiter, place + __builtin_offsetof(struct lf_gil, is_locked));
    if (lf_is_held_gil(&gil)) return gil.holder;
  }
  return 0;
}

// The task of that thread, or 0. The GIL's waiter mostly gets it without being woken.
__noinline __u64 lf_gil_owner(__u64 direct_map, __u64 waiter) {
  const __u64 holder = lf_gil_holder(direct_map, waiter);
  for (__u32 i = 0; holder && i < LF_THREAD_STATE_WORDS; i++) {
    const __u64 task = lf_thread_named_at(direct_map, waiter, holder + i * sizeof(__u64));
    if (task) return task;
  }
  return 0;
}

LF_INLINE __u64 lf_handler_of(__u64 task, int signal) {
  const __u64 actions = (__u64)LF_OF_TASK(task, sighand) + LF_OFFSET(sighand_struct, action);
  return lf_word_at(actions + (signal - 1) * bpf_core_type_size(struct k_sigaction) +
                    LF_OFFSET(sigaction___ours, sa_handler));
}

// HotSpot has one handler for the first two signals, and another for the third. Go has one for all.
LF_INLINE int lf_has_handlers_of_hotspot(__u64 task) {
  enum { SEGV = 11, XFSZ = 25, USR2 = 12, IGNORES = 1 };
  const __u64 handler = lf_handler_of(task, XFSZ);
  return handler > IGNORES && handler == lf_handler_of(task, SEGV) && handler != lf_handler_of(task, USR2);
}

// Only a user stack tells a runtime's lock from idling, and a machine has too many sleepers to unwind them
// all. So why and watch pick those out by the name of their program, or by signs of a runtime inside another.
__noinline int lf_runtime_of(__u64 direct_map, __u64 task) {
  __u32 name = 0;
  bpf_probe_read_kernel(&name, sizeof name, LF_OF_TASK(task, mm, exe_file, f_path.dentry, d_name.name));
#define LF_STARTS(text) (name == ((text)[0] | (text)[1] << 8 | (text)[2] << 16 | (__u32)(text)[3] << 24))
  if (LF_STARTS("python") || LF_STARTS("uwsgi")) return LF_PYTHON;
  if (LF_STARTS("postgres")) return LF_POSTGRES;
  if (LF_STARTS("java") || lf_has_handlers_of_hotspot(task)) return LF_JAVA;
  return lf_syscall_of(task) == LF_SYS_FUTEX && lf_gil_holder(direct_map, task) ? LF_PYTHON : LF_NO_RUNTIME;
#undef LF_STARTS
}
