// All that the search for call sites knows about a processor. x86_decoder.cpp implements it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arch/addresses.h"

namespace lockfilter::arch {

using Address = std::uint64_t;

/// A set of general registers, one bit each.
using Registers = std::uint32_t;

enum class Flow { next, branch, jump, call, stop };

/// The length of a direct call, which lies just before its return address.
inline constexpr std::size_t call_length = 5;

struct Instruction {
  std::uint8_t length = 1;
  Flow flow = Flow::next;
  Address target = 0;         ///< Of a direct branch, jump or call.
  Address mentioned = 0;      ///< A static address that it loads, reads or writes.
  bool dereferences = false;  ///< It reads or writes there.
  Registers loaded = 0;       ///< The register that it sets to `mentioned`.
  Registers copied_from = 0;
  Registers copied_to = 0;
  Registers overwritten = 0;  ///< May name too many, never too few. Includes what a callee overwrites.
};

/// Machine code and where it runs.
struct Code {
  std::span<const std::uint8_t> bytes;
  Address address = 0;
  Address relocation = 0;  ///< What to add to an absolute address in it.
};

/// Nothing if the code ends before the instruction does.
std::optional<Instruction> decode(const Code& code, std::size_t offset);

/// The register that carries a function's first (0) or second (1) argument.
Registers argument_register(unsigned index);

/// Quickly, and without decoding: the places in `code` that may mention an address in [begin, end).
std::vector<Address> possible_mentions(const Code& code, Address begin, Address end);

/// Whether a call to `target` runs the function at `function`.
bool enters(Address target, Address function);

}  // namespace lockfilter::arch
