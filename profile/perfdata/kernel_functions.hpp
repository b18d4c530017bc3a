#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kallsyms/symbols.hpp"
#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

/// The running kernel's functions, in the form in which a recording holds them.
class KernelFunctions {
 public:
  /// Empty if the kernel hides its addresses from us.
  static KernelFunctions running();

  std::optional<KernelSymbol> find(std::uint64_t address) const;
  /// 0 if there is none. It takes a pass over all of them.
  std::uint64_t address_of(std::string_view name) const;
  bool empty() const { return !symbols_; }

 private:
  std::optional<kallsyms::SymbolTable> symbols_;
};

/// Raw bytes. Empty if the kernel has none.
std::string running_kernel_build_id();

}  // namespace lockfilter::perfdata
