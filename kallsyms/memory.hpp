#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace lockfilter::kallsyms {

using Address = std::uint64_t;

/// On x86-64, with four or five levels of page tables.
inline constexpr Address lowest_kernel_address = 0xff00'0000'0000'0000;
/// The kernel's image and its modules lie above this, and its heap below.
inline constexpr Address lowest_static_address = 0xffff'ffff'8000'0000;

/// A kernel's memory: live, or as a vmlinux file has it.
class Memory {
 public:
  virtual ~Memory() = default;

  /// False unless all of it could be read.
  virtual bool read(Address address, std::span<std::uint8_t> bytes) const = 0;

  /// What to add to an absolute address in the code. KASLR relocates live text, but not a file's.
  virtual Address relocation() const { return 0; }

  template <class T>
  std::optional<T> value_at(Address address) const {
    T value{};
    if (!read(address, {reinterpret_cast<std::uint8_t*>(&value), sizeof value})) return std::nullopt;
    return value;
  }
};

}  // namespace lockfilter::kallsyms
