#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kallsyms/memory.hpp"

namespace lockfilter::kallsyms {

struct Symbol {
  Address address = 0;
  std::string_view name;
  std::string_view module;  ///< Empty for the kernel's own.
  std::uint32_t size = 0;   ///< Up to the next symbol, padding included, unless the source gives sizes.
  bool is_function = false;
  bool is_renamed_by_lto = false;  ///< SymbolTable sets it.
};

/// Symbols in order of address.
class SymbolTable {
 public:
  /// `storage` keeps alive what the names point into.
  SymbolTable(std::vector<Symbol> symbols, std::vector<std::shared_ptr<const void>> storage);

  /// Text in the form of /proc/kallsyms or System.map. `origin` names it in errors.
  /// Generated code is that of BPF programs and trampolines, which come and go.
  static SymbolTable parse(std::string_view text, const std::string& origin,
                           bool with_generated_code = false);
  /// Those of /proc/kallsyms, without generated code.
  static SymbolTable running();

  std::span<const Symbol> all() const { return symbols_; }
  std::span<const Symbol> at(Address address) const;
  /// If none has just that name, those to which LTO has added a suffix.
  std::vector<const Symbol*> named(std::string_view name) const;
  /// The kernel's own symbol of that name, if there is exactly one.
  const Symbol* unique(std::string_view name) const;
  /// The variable or function that `address` lies in, if it is known.
  const Symbol* containing(Address address) const;
  /// Null unless the address is surely code.
  const Symbol* function_around(Address address) const;

  /// In the kernel's image or in a module, and not on its heap.
  bool is_static(Address address) const { return lf_is_near_image(address, text_); }

  bool addresses_hidden() const { return symbols_.back().address == 0; }
  /// False without CONFIG_KALLSYMS_ALL.
  bool lists_variables() const { return lists_variables_; }

  /// What a kernel without CONFIG_KALLSYMS_ALL would list.
  SymbolTable functions_only() const;
  /// These symbols, and the variables of `other` moved by `slide`.
  SymbolTable with_variables_of(const SymbolTable& other, Address slide) const;

 private:
  std::vector<Symbol> symbols_;
  std::vector<std::shared_ptr<const void>> storage_;
  Address text_ = 0;
  bool lists_variables_ = false;
};

/// Clang's LTO renames a static symbol that another file comes to use: "name.llvm.1234".
std::string_view without_lto_suffix(std::string_view name);

/// Padding and check values that the compiler puts before functions, and arm64's marks of code and data.
bool is_function_prefix(std::string_view name);

}  // namespace lockfilter::kallsyms
