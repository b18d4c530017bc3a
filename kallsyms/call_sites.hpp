#pragma once

#include <map>
#include <set>
#include <vector>

#include "arch/instruction.hpp"
#include "kallsyms/lock_classes.hpp"
#include "kallsyms/memory.hpp"
#include "kallsyms/symbols.hpp"

namespace lockfilter::kallsyms {

using arch::Code;
using arch::Instruction;

/// A place where the kernel's code passes a static address to a lock function.
struct CallSite {
  const LockFunction* callee;
  const Symbol* caller;
  bool is_inlined = false;
};

struct Findings {
  std::map<Address, std::vector<CallSite>> locks;
  std::vector<Address> mentioned;  ///< Static addresses that the code uses in any way, in order.

  std::vector<Address> dereferenced;  ///< Those of them that it reads or writes directly.

  std::vector<Address> unnamed;  ///< Those that are surely no part of a variable, though no symbol says so.

  std::map<Address, const Symbol*>
      acquired;                ///< As an inlined spinlock is, each with a function that does so.
  std::set<Address> released;  ///< Likewise.

  bool mentions(Address begin, Address end) const;
};

/// Finds out how the kernel's own code uses static addresses.
class CallSiteScanner {
 public:
  /// Both must outlive the scanner.
  CallSiteScanner(const SymbolTable& symbols, const Memory& memory);

  /// Whether any of the kernel's text can be read.
  bool readable() const;

  Findings everything() const;
  /// Complete for the addresses in [begin, end), and far quicker.
  Findings around(Address begin, Address end) const;
  Findings in(const Symbol& function) const;

 private:
  template <class Visit>
  void each_batch(const Visit& visit) const;
  std::vector<std::uint8_t> read(Address begin, Address end) const;
  void scan(const Symbol& function, const Code& code, Findings& findings) const;
  void follow(const Symbol& function, const Code& code, std::size_t offset, const Instruction& load,
              Findings& findings) const;
  const LockFunction* lock_function_called(const Symbol& caller, Address target) const;

  const Memory& memory_;
  const arch::Processor& processor_ = memory_.processor();
  std::vector<const Symbol*> functions_;
  std::map<Address, const LockFunction*> lock_functions_;
  std::set<Address> ubsan_handlers_, dead_ends_;
};

}  // namespace lockfilter::kallsyms
