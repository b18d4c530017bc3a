#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "arch/instruction.hpp"

namespace lockfilter::kallsyms {

using Address = std::uint64_t;

/// A kernel's memory: live, or as a vmlinux file has it.
class Memory {
 public:
  virtual ~Memory() = default;

  /// False unless all of it could be read.
  virtual bool read(Address address, std::span<std::uint8_t> bytes) const = 0;

  /// What to add to an absolute address in the code. KASLR relocates live text, but not a file's.
  virtual Address relocation() const { return 0; }

  virtual const arch::Processor& processor() const { return arch::processor; }

  template <class T>
  std::optional<T> value_at(Address address) const {
    T value{};
    if (!read(address, {reinterpret_cast<std::uint8_t*>(&value), sizeof value})) return std::nullopt;
    return value;
  }
  /// 0 if it cannot be read, as when it has just been freed.
  Address word_at(Address address) const { return value_at<Address>(address).value_or(0); }
};

}  // namespace lockfilter::kallsyms
