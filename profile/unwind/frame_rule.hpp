#pragma once

#include <cstdint>

#include "arch/user_code.hpp"

namespace lockfilter::unwind {

/// The registers that unwinding names, by their DWARF numbers.
namespace reg {
inline constexpr std::uint8_t fp = arch::frame_pointer;
inline constexpr std::uint8_t sp = arch::stack_pointer;
inline constexpr std::uint8_t pc = arch::program_counter;
inline constexpr std::uint8_t return_address = arch::return_address;
inline constexpr std::uint8_t count = arch::register_count;
/// Not a register: the canonical frame address, which is the stack pointer before the call.
inline constexpr std::uint8_t cfa = count;
}  // namespace reg

/// How to compute a value in a frame: `base + offset`, or the word stored there, plus `addend`.
struct Recovery {
  std::int32_t offset = 0;
  std::int16_t addend = 0;
  std::uint8_t base = 0;
  bool load = false;

  static constexpr Recovery value(std::uint8_t base, std::int32_t offset = 0) {
    return {.offset = offset, .base = base};
  }
  static constexpr Recovery stored_at(std::uint8_t base, std::int32_t offset) {
    return {.offset = offset, .base = base, .load = true};
  }
  bool operator==(const Recovery&) const = default;
};

enum class RuleSource : std::uint8_t { frame_pointer, sframe, eh_frame, convention };

/// Where the return address is at a function's first instruction.
inline constexpr Recovery return_address_at_entry =
    reg::return_address == reg::pc ? Recovery::stored_at(reg::cfa, arch::return_address_offset)
                                   : Recovery::value(reg::return_address);

/// How to get from a frame to its caller's. The default suits a function that keeps a frame pointer.
struct FrameRule {
  Recovery cfa = Recovery::value(reg::fp, -arch::saved_frame_pointer_offset);
  Recovery pc = Recovery::stored_at(reg::cfa, arch::return_address_offset);
  Recovery sp = Recovery::value(reg::cfa);
  Recovery fp = Recovery::stored_at(reg::cfa, arch::saved_frame_pointer_offset);
  RuleSource source = RuleSource::frame_pointer;
  bool outermost = false;
  bool signal = false;  ///< The "caller" was interrupted, and made no call.

  bool has_frame_record() const {
    return fp == Recovery::stored_at(reg::cfa, fp.offset) &&
           pc == Recovery::stored_at(reg::cfa, fp.offset + 8);
  }
  bool keeps_frame_pointer() const {
    constexpr FrameRule usual;
    if (!arch::frame_record_ends_frame) return has_frame_record() && !outermost;
    return cfa == usual.cfa && pc == usual.pc && fp == usual.fp && !outermost;
  }
};

}  // namespace lockfilter::unwind
