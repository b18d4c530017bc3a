#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "kallsyms/call_sites.hpp"
#include "kallsyms/symbols.hpp"
#include "kallsyms/types.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::kallsyms {

/// What one kernel has. Each part is read when first needed, since most filters need few of them.
class KernelView {
 public:
  /// Each throws Error if that part cannot be had.
  struct Sources {
    std::function<SymbolTable()> symbols;
    std::function<Types()> types;
    std::function<std::shared_ptr<const Memory>()> memory;
  };

  explicit KernelView(Sources sources) : sources_(std::move(sources)) {}

  /// Throws if their addresses are hidden.
  const SymbolTable& symbols() const;
  const Types& types() const;
  const CallSiteScanner& scanner() const;

  /// The same for callers that can do without: null if it cannot be had.
  const SymbolTable* try_symbols() const;
  const Types* try_types() const;
  const CallSiteScanner* try_scanner() const;
  /// Why try_scanner() gives null.
  std::string why_no_scanner() const;

  /// They are read again when they are next needed. No reference to them or to the scanner may be left.
  void forget_symbols() const {
    scanner_.value.reset();
    symbols_.value.reset();
  }

  /// Whether it is in the kernel's image or in a module. With no symbols, whether it may be.
  bool is_static(Address address) const {
    return try_symbols() ? symbols().is_static(address) : lf_may_be_static_address(address) != 0;
  }
  /// Whether it is PREEMPT_RT.
  bool is_realtime() const;

 private:
  /// Remembers the value, or why there is none.
  template <class T>
  struct Part {
    std::optional<T> value;
    std::optional<Error> failure;

    template <class Make>
    const T* try_get(const Make& make);
  };

  Sources sources_;
  mutable Part<SymbolTable> symbols_;
  mutable Part<Types> types_;
  mutable std::shared_ptr<const Memory> memory_;
  mutable Part<CallSiteScanner> scanner_;
};

}  // namespace lockfilter::kallsyms
