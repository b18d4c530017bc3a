#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "kallsyms/symbols.hpp"

namespace lockfilter::kallsyms {

struct Function {
  Address address = 0;
  std::uint32_t size = 0;
  std::string_view name;
};

/// A kernel's functions, for the addresses on its stacks.
class Functions {
 public:
  /// With no symbols, it knows none.
  explicit Functions(std::shared_ptr<const SymbolTable> symbols = {});
  /// As they are now, with those of BPF programs. Empty if the kernel hides its addresses from us.
  static Functions running();
  /// Only those that can come and go: modules' and BPF programs'.
  static Functions loaded();

  bool empty() const { return !symbols_; }
  /// This and the tests below also take a return address as a stack has it.
  std::optional<Function> find(Address word) const;
  /// Empty if it is in none.
  std::string_view name_at(Address address) const { return find(address).value_or(Function{}).name; }
  /// 0 if there is none. It takes a pass over all of them.
  Address address_of(std::string_view name) const;

  bool is_in_scheduler(Address address) const {
    return lf_code_address(address) - scheduler_start_ < scheduler_end_ - scheduler_start_;
  }
  /// Whether it is in the scheduler or in the code of a lock.
  bool is_waiting_code(Address address) const {
    return is_in_scheduler(address) || lf_code_address(address) - locks_start_ < locks_end_ - locks_start_;
  }
  /// Whether any of `words` is in such code, in a function whose name starts with `prefix`.
  bool mentions(std::span<const __u64> words, std::string_view prefix) const;

 private:
  std::shared_ptr<const SymbolTable> symbols_;
  Address scheduler_start_, scheduler_end_, locks_start_, locks_end_;
  mutable std::array<const Symbol*, 251> recent_{};  ///< Stacks have the same few addresses again and again.
};

}  // namespace lockfilter::kallsyms
