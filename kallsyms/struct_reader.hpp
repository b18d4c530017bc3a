#pragma once

#include <algorithm>
#include <string>

#include "kallsyms/memory.hpp"
#include "kallsyms/types.hpp"

namespace lockfilter::kallsyms {

/// Reads members of the kernel's structs. No lock is held, so a pointer can lead anywhere: what cannot be
/// read, or is not in this kernel, is 0.
struct StructReader {
  const Types& types;
  const Memory& memory;

  Address word_at(Address address) const {
    return lf_is_kernel_address(address) ? memory.word_at(address) : 0;
  }

  template <class T = Address>
  T read(Address object, std::string_view type, std::string_view path) const {
    const auto member = lf_is_kernel_address(object) ? types.member(type, path) : std::nullopt;
    return member ? memory.value_at<T>(object + member->offset).value_or(T{}) : T{};
  }

  /// The struct that has its member `path` at `address`.
  Address container_of(Address address, std::string_view type, std::string_view path) const {
    const auto member = types.member(type, path);
    return member && address != 0 ? address - member->offset : 0;
  }

  /// Up to a zero byte, or else `size` of them.
  std::string text_at(Address address, std::size_t size) const {
    std::string text(size, '\0');
    if (!memory.read(address, {reinterpret_cast<std::uint8_t*>(text.data()), size})) return {};
    return text.erase(std::min(text.find('\0'), size));
  }

  /// A member that is an array of characters.
  std::string text(Address object, std::string_view type, std::string_view path) const {
    const auto member = types.member(type, path);
    return member ? text_at(object + member->offset, types.size_of(member->type)) : "";
  }
};

}  // namespace lockfilter::kallsyms
