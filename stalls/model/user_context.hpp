// What a task's user registers say.
#pragma once

#include "arch/user_code.hpp"
#include "bpf/abi/blame.h"

namespace lockfilter::stalls {

/// 0 if it has no user stack.
inline std::uint64_t stack_pointer_in(const lf_user_context& context) {
  return context.pid != 0 ? context.registers[arch::saved_registers[arch::stack_pointer]] : 0;
}

/// One of the first four of its system call.
inline std::uint64_t argument_in(const lf_user_context& context, std::size_t index) {
  return context.registers[arch::saved_arguments.at(index)];
}

inline lf_futex_call futex_call_in(const lf_user_context& context) {
  return {argument_in(context, 0), static_cast<__u32>(argument_in(context, 1)),
          static_cast<__u32>(argument_in(context, 2)), argument_in(context, 3)};
}

}  // namespace lockfilter::stalls
