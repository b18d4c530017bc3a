#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

/// The functions of a kernel and its modules, by address.
class KernelFunctions {
 public:
  /// `kallsyms` is the text of /proc/kallsyms. Addresses that it hides are left out.
  explicit KernelFunctions(std::string kallsyms = {});

  std::optional<KernelSymbol> find(std::uint64_t address) const;
  /// 0 if there is none. It takes a pass over all of them.
  std::uint64_t address_of(std::string_view name) const;
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    std::uint64_t address;
    std::uint32_t name_offset;
    std::uint16_t name_size;
    bool is_code;
  };
  std::string_view name_of(const Entry& entry) const {
    return std::string_view(text_).substr(entry.name_offset, entry.name_size);
  }

  std::string text_;
  std::vector<Entry> entries_;
};

/// Raw bytes. Empty if the kernel has none.
std::string running_kernel_build_id();

}  // namespace lockfilter::perfdata
