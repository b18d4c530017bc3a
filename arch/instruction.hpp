// All that the search for call sites knows about a processor. Every build has both, to read either's vmlinux.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "arch/host.hpp"

namespace lockfilter::arch {

using Address = std::uint64_t;

/// A set of general registers, one bit each.
using Registers = std::uint32_t;

enum class Flow { next, branch, jump, call, stop };

struct Instruction {
  std::uint8_t length = 1;
  Flow flow = Flow::next;
  Address target = 0;           ///< Of a direct branch, jump or call.
  Address mentioned = 0;        ///< A static address that it loads, reads or writes.
  bool dereferences = false;    ///< It reads or writes there.
  Registers loaded = 0;         ///< The register that it sets to `mentioned`.
  bool is_only_a_page = false;  ///< That address is of no use until something is added.
  Registers copied_from = 0;
  Registers copied_to = 0;
  Registers accesses = 0;     ///< It reads or writes where that register points.
  std::int32_t added = 0;     ///< To the address that it copies or accesses.
  Registers acquires = 0;     ///< It swaps the word at that register, as an inlined spinlock is taken,
  Registers releases = 0;     ///< or clears the byte there, as one is released.
  Registers overwritten = 0;  ///< May name too many, never too few. Includes what a callee overwrites.
};

/// Machine code and where it runs.
struct Code {
  std::span<const std::uint8_t> bytes;
  Address address = 0;
  Address relocation = 0;  ///< What to add to an absolute address in it.
};

struct Processor {
  std::string_view name;
  unsigned elf_machine;
  /// Of a direct call, which lies just before its return address.
  std::size_t call_length;
  /// How many instructions an address is worth following for.
  std::size_t longest_trail;

  /// Nothing if the code ends before the instruction does.
  std::optional<Instruction> (*decode)(const Code& code, std::size_t offset);
  /// The register that carries a function's first (0) or second (1) argument.
  Registers (*argument_register)(unsigned index);
  /// Quickly: all the places in `code` that may lead to an address in [begin, end), among many others.
  std::vector<Address> (*possible_mentions)(const Code& code, Address begin, Address end);
  /// For one function: most of those places, and few others.
  std::vector<Address> (*likely_mentions)(const Code& code, Address begin, Address end);
  /// Whether a call to `target` runs the function at `function`.
  bool (*enters)(Address target, Address function);
  /// If the code is a veneer, through which a module calls what is out of its reach: where that leads. Else
  /// 0.
  Address (*target_of_veneer)(const Code& code);
};

namespace x86 {
extern const Processor processor;
}
namespace arm64 {
extern const Processor processor;
}

LF_FROM_HOST(processor);

/// Null unless it is one of the two.
inline const Processor* processor_for(unsigned elf_machine) {
  for (const Processor* each : {&x86::processor, &arm64::processor}) {
    if (each->elf_machine == elf_machine) return each;
  }
  return nullptr;
}

}  // namespace lockfilter::arch
