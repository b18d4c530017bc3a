// What unwinding a user stack has to know about x86-64.
#pragma once

#include <asm/perf_regs.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace lockfilter::arch {

// Registers, by their DWARF numbers.
inline constexpr std::uint8_t frame_pointer = 6, stack_pointer = 7, program_counter = 16, register_count = 17;

/// perf's numbers for them, in that order.
inline constexpr std::array<int, register_count> perf_registers{
    PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
    PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP};

/// Where each register is in a struct pt_regs, in words.
inline constexpr std::array<int, register_count> saved_registers{10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                                 8,  7,  6,  3, 2,  1,  0, 16};
inline constexpr int saved_mode_register = 17;
/// The same for the first four arguments of a system call.
inline constexpr std::array<int, 4> saved_arguments{14, 13, 12, 7};
/// One more, whose value tells a 32-bit task.
inline constexpr int perf_mode_register = PERF_REG_X86_CS;
constexpr bool is_32_bit_mode(std::uint64_t value) { return static_cast<std::uint16_t>(value) == 0x23; }

// From the canonical frame address.
inline constexpr int return_address_offset = -8, saved_frame_pointer_offset = -16;

inline constexpr std::uint8_t sframe_abi = 3;

inline constexpr std::uint8_t plt_entry_size = 16;

/// To bind a symbol, its entry in .plt pushes a word, then jumps to the first entry, which pushes another.
constexpr int words_pushed_in_plt(std::uint64_t offset) {
  if (offset < plt_entry_size) return offset >= 6 ? 2 : 1;
  return offset % plt_entry_size >= 11 ? 1 : 0;
}

/// Whether code swaps the number 2 into a word, and then loads it once more, as for a call.
constexpr bool swaps_in_two(std::string_view code) {
  constexpr std::string_view two("\x02\0\0\0", 4), two_and_swap("\x02\0\0\0\x87", 5);
  const std::size_t swap = code.rfind(two_and_swap);
  return swap != std::string_view::npos && code.find(two, swap + 1) != std::string_view::npos;
}

/// Whether code has the mask of the low 30 bits as an operand.
constexpr bool masks_30_bits(std::string_view code) {
  return code.find("\xff\xff\xff\x3f") != std::string_view::npos;
}

}  // namespace lockfilter::arch
