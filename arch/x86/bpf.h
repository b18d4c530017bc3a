// SPDX-License-Identifier: MIT OR GPL-2.0
// What BPF programs know about x86-64.
#pragma once

#include "base/inline.h"

struct task_struct___x86 {
  struct thread_info___x86 {
    __u32 status;
  } __attribute__((preserve_access_index)) thread_info;
  struct thread_struct___x86 {
    unsigned long sp;
  } __attribute__((preserve_access_index)) thread;
} __attribute__((preserve_access_index));

// The PMU's samples are NMIs, which perf dispatches in an RCU read section besides the one around BPF.
enum { LF_RCU_LEVELS_OF_PMU = 2 };
enum { LF_NUMBERS_SYSCALLS_AS_ARM64 = 0 };

#define LF_IP_IN(registers) ((registers).rip)
#define LF_IS_USER_MODE(registers) (((registers).cs & 3) != 0)

// Where a task's user registers keep these. The number is -1 after a fault or an interrupt.
enum {
  LF_SYSCALL_NUMBER_AT = __builtin_offsetof(struct pt_regs, orig_rax),
  LF_USER_IP_AT = __builtin_offsetof(struct pt_regs, rip),
  LF_USER_SP_AT = __builtin_offsetof(struct pt_regs, rsp),
  LF_FUNCTIONS_ARGUMENT_AT = __builtin_offsetof(struct pt_regs, rdi),  // The first, of interrupted code.
};
// Where they keep an argument of a system call.
LF_INLINE __u64 lf_argument_at(int second, int is_32_bit) {
  if (is_32_bit)
    return second ? __builtin_offsetof(struct pt_regs, rcx) : __builtin_offsetof(struct pt_regs, rbx);
  return second ? __builtin_offsetof(struct pt_regs, rsi) : __builtin_offsetof(struct pt_regs, rdi);
}

// From the struct pt_regs at that address. Returns whether it could.
LF_INLINE int lf_read_system_call(struct lf_system_call* call, __u64 registers) {
  // Only the part that has them, to spare BPF's stack.
  struct {
    __u64 r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax, rip, cs, flags, rsp;
  } saved;
  if (bpf_probe_read_kernel(&saved, sizeof saved,
                            (void*)(registers + __builtin_offsetof(struct pt_regs, r10))) != 0)
    return 0;
  *call = (struct lf_system_call){saved.orig_rax, saved.rsp, {saved.rdi, saved.rsi, saved.rdx, saved.r10}};
  return 1;
}

enum { LF_SYS_FCNTL = 72, LF_SYS_FLOCK = 73, LF_SYS_FUTEX = 202 };
// poll, select, pselect6 and ppoll.
LF_INLINE int lf_is_polling_syscall(__u64 n) { return n == 7 || n == 23 || n == 270 || n == 271; }
// epoll_wait, epoll_pwait and epoll_pwait2.
LF_INLINE int lf_is_epoll_syscall(__u64 n) { return n == 232 || n == 281 || n == 441; }
// nanosleep and clock_nanosleep.
LF_INLINE int lf_is_timer_syscall(__u64 n) { return n == 35 || n == 230; }
// read, readv, recvfrom, recvmsg and recvmmsg.
LF_INLINE int lf_is_reading_syscall(__u64 n) { return n == 0 || n == 19 || n == 45 || n == 47 || n == 299; }
// write, writev, sendfile, connect, sendto, sendmsg and sendmmsg.
LF_INLINE int lf_is_writing_syscall(__u64 n) {
  return n == 1 || n == 20 || n == 40 || n == 42 || n == 44 || n == 46 || n == 307;
}
// open, truncate, creat, openat and openat2.
LF_INLINE int lf_can_break_lease(__u64 n) { return n == 2 || n == 76 || n == 85 || n == 257 || n == 437; }
LF_INLINE int lf_is_ioctl(__u32 number, int is_32_bit) { return number == (is_32_bit ? 54 : 16); }
// poll, select, pause, nanosleep, wait4, rt_sigtimedwait, clock_nanosleep, epoll_wait, pselect6, ppoll and
// epoll_pwait.
LF_INLINE int lf_is_idling_syscall(__u64 n) {
  return n == 7 || n == 23 || n == 34 || n == 35 || n == 61 || n == 128 || n == 230 || n == 232 || n == 270 ||
         n == 271 || n == 281;
}

// Cheaper than a read by address, for a task whose type the verifier knows.
LF_INLINE __u64 lf_syscall_register_of(struct task_struct* task) {
  return ((const struct pt_regs*)bpf_task_pt_regs(task))->orig_rax;
}

LF_INLINE int lf_is_in_32_bit_syscall(__u64 task) {
  enum { TS_COMPAT = 2 };
  return (BPF_CORE_READ((struct task_struct___x86*)task, thread_info.status) & TS_COMPAT) != 0;
}

// Where the stack of a task that is off the CPU has got to.
LF_INLINE __u64 lf_saved_stack_pointer(__u64 task) {
  return BPF_CORE_READ((struct task_struct___x86*)task, thread.sp);
}

// Where interrupted code has its return address, if it is in a function that has no frame. 0 if unknown.
LF_INLINE __u64 lf_place_of_return_address(__u64 registers) {
  __u64 stack_pointer;
  bpf_probe_read_kernel(&stack_pointer, sizeof stack_pointer, (void*)(registers + LF_USER_SP_AT));
  return stack_pointer;
}

struct orc_entry___x86 {
  __s16 sp_offset;
};

LF_INLINE int lf_unwinds_by_tables(void) { return bpf_core_type_exists(struct orc_entry___x86); }

// A hook runs before its function has made a frame. So frame pointers lead past that function's caller.
LF_INLINE int lf_stacks_of_hooks_lack_caller(void) { return !lf_unwinds_by_tables(); }

// In the kernel's image or in a module, and not on its heap.
LF_INLINE int lf_is_static_address(__u64 address) { return lf_may_be_static_address(address); }

// What this CPU adds to the address of a per-CPU variable. It is one itself, at `offset` from the run queue.
LF_INLINE int lf_read_cpu_offset(__u64* cpu_offset, __u64 runqueue, __s64 offset) {
  return bpf_probe_read_kernel(cpu_offset, sizeof *cpu_offset, (void*)(runqueue + offset)) == 0;
}

// The preempt count is a per-CPU variable, which lies at `offset` from the CPU's run queue.
LF_INLINE __u64 lf_place_of_preempt_count(__u64 runqueue, __s64 offset) { return runqueue + offset; }

// Another CPU that sees a store after this also sees those before it. x86 reorders neither stores nor loads
// among themselves, so only the compiler has to be held back.
LF_INLINE void lf_order_stores(void) { asm volatile("" ::: "memory"); }

// For the reader that has seen such a store, before it reads what came earlier.
LF_INLINE void lf_order_loads(void) {}
