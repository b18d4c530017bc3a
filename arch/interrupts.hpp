// What an interrupt leaves on the kernel stack of an x86-64 task.
#pragma once

#include <linux/types.h>

#include <span>

#include "arch/user_code.hpp"

namespace lockfilter::arch {

/// Of a task that runs in the kernel: the struct pt_regs of its latest interrupt, and the stack from there
/// on. `words` are the stack from `start` on. Its calls since have overwritten any that lay further out.
/// Empty if there is none.
inline std::span<const __u64> latest_interrupt_in(std::span<const __u64> words, __u64 start) {
  constexpr std::size_t size = 21, flags = 18;
  constexpr __u64 kernel_code = 0x10, always_set = 2, alignment = 16;
  for (std::size_t end = words.size(); end >= size; --end) {
    const std::span registers = words.subspan(end - size);
    if (static_cast<__u16>(registers[saved_mode_register]) == kernel_code &&
        (registers[flags] & always_set) != 0 &&
        registers[saved_registers[stack_pointer]] - (start + end * sizeof(__u64)) < alignment)
      return registers;
  }
  return {};
}

}  // namespace lockfilter::arch
