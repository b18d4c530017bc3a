// SPDX-License-Identifier: MIT OR GPL-2.0
// Tells from a sample's registers that its task spins for a lock, and for which. No tracepoint reports a
// spinlock's first waiter, any waiter in a guest that does not queue them, or a writer that spins for an
// rwsem.
#pragma once

#include "bpf/kernel/locks.h"
#include "bpf/kernel/tasks.h"

enum { LF_SPIN_STACK_WORDS = 24, LF_WORDS_AT_HAND = LF_SAVED_REGISTERS + LF_SPIN_STACK_WORDS };

// The address of the struct pt_regs that a sample was taken with.
LF_INLINE __u64 lf_registers_of(void* context) {
  return (__u64)BPF_CORE_READ((struct bpf_perf_event_data_kern*)context, regs);
}

// The registers, and then the top of the stack, where the innermost functions have saved their callers'.
LF_INLINE __u64 lf_word_at_hand(__u64 registers, __u64 stack, __u32 index) {
  return lf_word_at(index < LF_SAVED_REGISTERS ? registers + index * sizeof(__u64)
                                               : stack + (index - LF_SAVED_REGISTERS) * sizeof(__u64));
}

// The class that the interrupted code spins for, or LF_NO_CLASS. A queue of spinners may be a mutex's too.
LF_INLINE __u32 lf_class_spun_for(const volatile struct lf_spin_code* code, __u64 registers) {
  // The sample may have come in a small function that the loop calls.
  const __u64 here = lf_word_at(registers + LF_USER_IP_AT) + 1,
              caller = lf_code_address(lf_word_at(lf_place_of_return_address(registers)));
  for (int i = 0; i < LF_SPIN_FUNCTIONS; i++) {
    if (lf_returns_to(here, &code->functions[i]) || lf_returns_to(caller, &code->functions[i]))
      return lf_class_of_spin_function(i);
  }
  return LF_NO_CLASS;
}

// A tick that is due while interrupts are off comes as the spinlock is let go. If another CPU has that at
// once, it has been spinning.
LF_INLINE int lf_has_passed_on_irq_lock(const volatile struct lf_spin_code* code, __u64 registers) {
  const __u64 here = lf_word_at(registers + LF_USER_IP_AT) + 1;
  if (!lf_returns_to(here, &code->unlock_irq) && !lf_returns_to(here, &code->unlock_irqrestore)) return 0;
  const __u64 word = lf_half_word_at(lf_word_at(registers + LF_FUNCTIONS_ARGUMENT_AT));
  return word != 0 && word != LF_NO_ANSWER;
}

// Whether it is an rwsem that has spinners, and a writer that is running on another CPU.
__noinline int lf_is_rwsem_spun_for(__u64 lock) {
  if (!lf_is_kernel_address(lock) || lock % sizeof lock != 0) return 0;
  if (lf_holders(LF_RWSEM_READ, lock) != 0 || LF_LAST_SPINNER(rw_semaphore, lock) - 1 >= LF_MAX_CPUS)
    return 0;
  const __u64 owner = lf_owner(LF_RWSEM_WRITE, lock);
  const __u64 stack = lf_is_kernel_address(owner) ? (__u64)LF_OF_TASK(owner, stack) : 0;
  return lf_is_kernel_address(stack) && stack % LF_SMALLEST_PAGE_SIZE == 0 &&
         owner != bpf_get_current_task() && lf_is_on_cpu(owner);
}

__noinline int lf_is_spun_for(__u32 lock_class, __u64 lock) {
  if (lock_class == LF_RWSEM_WRITE) return lf_is_rwsem_spun_for(lock);
  if (!lf_is_kernel_address(lock) || lock % sizeof(__u32) != 0) return 0;
  const __u64 word = lf_word_at(lock);
  return lock_class == LF_SPIN ? lf_is_contended_spinlock(word) : lf_is_contended_rwlock(word);
}

// The lock's address, or 0 if the spinner does not have it at hand.
__noinline __u64 lf_lock_spun_for(__u32 lock_class, __u64 registers) {
  if (lock_class == LF_NO_CLASS || lock_class == LF_MUTEX) return 0;
  // A spinlock's first waiter still has its argument. Where none is queued, the lock shows no waiter.
  const __u64 argument = lf_word_at(registers + LF_FUNCTIONS_ARGUMENT_AT);
  if (lf_is_spun_for(lock_class, argument) ||
      (lock_class == LF_SPIN && lf_is_kernel_address(argument) && lf_half_word_at(argument) == 1))
    return argument;
  const __u64 stack = lf_word_at(registers + LF_USER_SP_AT);
  // Its callers' other spinlocks would pass the test too.
  const __u32 count = lock_class == LF_RWSEM_WRITE ? LF_WORDS_AT_HAND : LF_SAVED_REGISTERS;
  for (__u32 i = 0; i < LF_WORDS_AT_HAND && i < count; i++) {
    const __u64 word = lf_word_at_hand(registers, stack, i);
    if (lf_is_spun_for(lock_class, word)) return word;
  }
  return 0;
}

// Whether the interrupted code works on the lock, or on the struct that it is in, as a holder would.
__noinline int lf_has_lock_at_hand(__u64 lock, __u64 registers) {
  const __u64 stack = lf_word_at(registers + LF_USER_SP_AT);
  for (__u32 i = 0; i < LF_WORDS_AT_HAND; i++) {
    if (lock - lf_word_at_hand(registers, stack, i) <= LF_FURTHEST_LOCK_IN_OBJECT) return 1;
  }
  return 0;
}
