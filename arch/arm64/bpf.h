// SPDX-License-Identifier: MIT OR GPL-2.0
// What BPF programs know about arm64. arch/x86/bpf.h says what each name is for.
#pragma once

#include "base/inline.h"

struct task_struct___arm64 {
  struct thread_info___arm64 {
    unsigned long flags;
    __u64 preempt_count;
  } __attribute__((preserve_access_index)) thread_info;
  struct thread_struct___arm64 {
    struct cpu_context___arm64 {
      unsigned long sp;
    } __attribute__((preserve_access_index)) cpu_context;
  } __attribute__((preserve_access_index)) thread;
  const void* sched_class;
} __attribute__((preserve_access_index));

// How the kernel's struct pt_regs starts.
struct lf_saved_registers {
  struct user_pt_regs user;
  __u64 orig_x0;
  __u32 syscall, padding;
};

// The PMU's samples are ordinary interrupts.
enum { LF_RCU_LEVELS_OF_PMU = 1 };
enum { LF_NUMBERS_SYSCALLS_AS_ARM64 = 1 };

#define LF_IP_IN(registers) ((registers).pc)
// These two bits of the mode are the exception level.
#define LF_IS_USER_MODE(registers) (((registers).pstate & 0xc) == 0)

enum {
  LF_SYSCALL_NUMBER_AT = __builtin_offsetof(struct lf_saved_registers, syscall),
  LF_USER_IP_AT = __builtin_offsetof(struct user_pt_regs, pc),
  LF_USER_SP_AT = __builtin_offsetof(struct user_pt_regs, sp),
  LF_FUNCTIONS_ARGUMENT_AT = 0,
};
// The result of a system call takes the place of its first argument, of which the kernel keeps a copy.
LF_INLINE __u64 lf_argument_at(int second, int is_32_bit __attribute__((unused))) {
  return second ? sizeof(__u64) : __builtin_offsetof(struct lf_saved_registers, orig_x0);
}

// In two parts, since all the registers would take over half of BPF's stack.
LF_INLINE int lf_read_system_call(struct lf_system_call* call, __u64 registers) {
  struct {
    __u64 sp, pc, pstate, orig_x0;
    __u32 syscall;
  } rest;
  if (bpf_probe_read_kernel(call->arguments, sizeof call->arguments, (void*)registers) != 0 ||
      bpf_probe_read_kernel(&rest, sizeof rest, (void*)(registers + LF_USER_SP_AT)) != 0)
    return 0;
  call->number = rest.syscall;
  call->stack_pointer = rest.sp;
  call->arguments[0] = rest.orig_x0;
  return 1;
}

enum { LF_SYS_FCNTL = 25, LF_SYS_FLOCK = 32, LF_SYS_FUTEX = 98 };
// pselect6 and ppoll.
LF_INLINE int lf_is_polling_syscall(__u64 n) { return n == 72 || n == 73; }
// epoll_pwait and epoll_pwait2.
LF_INLINE int lf_is_epoll_syscall(__u64 n) { return n == 22 || n == 441; }
// nanosleep and clock_nanosleep.
LF_INLINE int lf_is_timer_syscall(__u64 n) { return n == 101 || n == 115; }
// read, readv, recvfrom, recvmsg and recvmmsg.
LF_INLINE int lf_is_reading_syscall(__u64 n) {
  return n == 63 || n == 65 || n == 207 || n == 212 || n == 243;
}
// write, writev, sendfile, connect, sendto, sendmsg and sendmmsg.
LF_INLINE int lf_is_writing_syscall(__u64 n) {
  return n == 64 || n == 66 || n == 71 || n == 203 || n == 206 || n == 211 || n == 269;
}
// truncate, openat and openat2.
LF_INLINE int lf_can_break_lease(__u64 n) { return n == 45 || n == 56 || n == 437; }
LF_INLINE int lf_is_ioctl(__u32 number, int is_32_bit) { return number == (is_32_bit ? 54 : 29); }
// epoll_pwait, pselect6, ppoll, nanosleep, clock_nanosleep, rt_sigtimedwait and wait4.
LF_INLINE int lf_is_idling_syscall(__u64 n) {
  return n == 22 || n == 72 || n == 73 || n == 101 || n == 115 || n == 137 || n == 260;
}

LF_INLINE __u64 lf_syscall_register_of(struct task_struct* task) {
  return ((const struct lf_saved_registers*)bpf_task_pt_regs(task))->syscall;
}

LF_INLINE int lf_is_in_32_bit_syscall(__u64 task) {
  enum { TIF_32BIT = 22 };
  return BPF_CORE_READ((struct task_struct___arm64*)task, thread_info.flags) >> TIF_32BIT & 1;
}

LF_INLINE __u64 lf_saved_stack_pointer(__u64 task) {
  return BPF_CORE_READ((struct task_struct___arm64*)task, thread.cpu_context.sp);
}

// The link register.
LF_INLINE __u64 lf_place_of_return_address(__u64 registers) { return registers + 30 * sizeof(__u64); }

LF_INLINE int lf_unwinds_by_tables(void) { return 0; }

// The trampoline makes a frame for the function too.
LF_INLINE int lf_stacks_of_hooks_lack_caller(void) { return 0; }

// A task's scheduling class is in the kernel's image.
LF_INLINE int lf_is_static_address(__u64 address) {
  const struct task_struct___arm64* task = (void*)bpf_get_current_task();
  return lf_is_near_image(address, (__u64)BPF_CORE_READ(task, sched_class));
}

// It is the low half of a word in the task.
LF_INLINE __u64 lf_place_of_preempt_count(__u64 runqueue __attribute__((unused)),
                                          __s64 offset __attribute__((unused))) {
  return bpf_get_current_task() +
         bpf_core_field_offset(((struct task_struct___arm64*)0)->thread_info.preempt_count);
}

// A register holds it, which BPF cannot read. `offset` is minus the address that the run queue is linked at.
LF_INLINE int lf_read_cpu_offset(__u64* cpu_offset, __u64 runqueue, __s64 offset) {
  *cpu_offset = runqueue + offset;
  return runqueue != 0;
}

// arm64 reorders loads and stores to different addresses. BPF has no barrier of its own, but an atomic
// operation that returns the old value is a full one, even on a word of the stack.
LF_INLINE void lf_order_stores(void) {
  __u64 word = 0;
  __sync_lock_test_and_set(&word, 0);
  asm volatile("" : : "r"(&word) : "memory");
}

LF_INLINE void lf_order_loads(void) { lf_order_stores(); }
