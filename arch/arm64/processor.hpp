// What user space knows about arm64. arch/kernel.hpp and arch/user_code.hpp say what each name is for.
#pragma once

#include <linux/types.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "arch/addresses.h"

namespace lockfilter::arch::arm64 {

inline constexpr std::string_view direct_map_base, vmemmap_base;
inline constexpr std::string_view preempt_count, per_cpu_offset, hot_variables;
inline constexpr std::array<std::string_view, 2> return_thunks{};
/// They lie above the frame record.
inline constexpr int words_saved_below_return_address = 1, words_saved_above_return_address = 10;
/// Debian's kernels lack CONFIG_ARM64_PSEUDO_NMI, and those that have it need a boot option too.
inline constexpr bool pmu_interrupt_is_nmi = false;

inline bool may_not_queue_spinners() { return false; }

/// The kernel saves them just below the stack pointer. Their struct has lost two words since 6.12.
inline std::span<const __u64> latest_interrupt_in(std::span<const __u64> words, __u64 start) {
  constexpr std::size_t stack_pointer = 31, state = 33, least_size = 40, largest_size = 42;
  constexpr __u64 mode_bits = 0x1f, kernel_mode = 5, hypervisor_mode = 9;
  for (std::size_t end = words.size(); end >= least_size; --end) {
    const std::span registers = words.subspan(end - least_size);
    const __u64 mode = registers[state] & mode_bits;
    if ((mode == kernel_mode || mode == hypervisor_mode) &&
        registers[stack_pointer] - (start + end * sizeof(__u64)) <=
            (largest_size - least_size) * sizeof(__u64))
      return registers;
  }
  return {};
}

inline constexpr std::uint8_t frame_pointer = 29, return_address = 30, stack_pointer = 31,
                              program_counter = 32, register_count = 33;

/// DWARF, perf and struct pt_regs all have them in one order.
inline constexpr std::array<int, register_count> perf_registers = [] {
  std::array<int, register_count> numbers{};
  for (int i = 0; i < register_count; ++i) numbers[i] = i;
  return numbers;
}();
inline constexpr std::array<int, register_count> saved_registers = perf_registers;
inline constexpr std::array<int, 4> saved_arguments{34, 1, 2, 3};
inline constexpr int saved_function_argument = 0;

inline constexpr int saved_mode_register = 33;
constexpr bool is_32_bit_mode(std::uint64_t value) { return (value & 0x10) != 0; }
/// perf has no such register. A 32-bit task's upper registers are 0 in a sample, the stack pointer among
/// them.
inline constexpr int perf_mode_register = stack_pointer;
constexpr bool is_32_bit_sample(std::uint64_t value) { return value >> 32 == 0; }

inline constexpr bool frame_record_ends_frame = false;
inline std::uint64_t without_signature(std::uint64_t address) {
  return address & ~(~0ULL << lf_kernels_address_space().address_bits);
}

inline constexpr std::uint8_t sframe_abi = 2;
inline constexpr std::uint8_t plt_entry_size = 16;

/// To bind a symbol, the first entry of .plt starts by pushing two registers.
constexpr int stack_used_in_plt(std::uint64_t offset, bool is_lazy) {
  return is_lazy && offset >= 4 && offset < 32 ? 16 : 0;
}

/// Whether any instruction has those bits under that mask.
inline bool has_instruction(std::string_view code, std::uint32_t mask, std::uint32_t bits) {
  for (std::uint32_t word = 0; code.size() >= sizeof word; code.remove_prefix(sizeof word)) {
    std::memcpy(&word, code.data(), sizeof word);
    if ((word & mask) == bits) return true;
  }
  return false;
}

/// Just before its call it moves the number 2 into w1, or if that call is to syscall(), into w3.
inline bool is_like_rusts_mutex(std::string_view code) {
  constexpr std::size_t just_before = 32;
  return has_instruction(code.substr(code.size() - std::min(code.size(), just_before)), ~2U, 0x52800041);
}

/// A logical instruction of 32 bits has the mask of the low 30 as its operand.
inline bool is_like_rusts_rwlock(std::string_view code) {
  return has_instruction(code, 0x9ffffc00, 0x12007400);
}

}  // namespace lockfilter::arch::arm64
