#pragma once

#include <string>
#include <vector>

#include "grammar/syntax.hpp"
#include "kallsyms/kernel_view.hpp"

namespace lockfilter::kallsyms {

struct StaticLock {
  Lock lock;
  /// Sets of lf_class in which the kernel takes it with interrupts off: somewhere, and everywhere.
  unsigned interrupts_ever_off = 0;
  unsigned interrupts_always_off = 0;
};

/// The static variables of that name inside a function, which passes them to a lock function. GCC adds a
/// number to such a name, which other files use too.
std::vector<Address> locks_inside(std::string_view function, std::string_view variable,
                                  const KernelView& kernel);

/// Resolves a symbol or an address, by the first evidence that there is.
StaticLock resolve_static_lock(const grammar::LockName& name, const KernelView& kernel,
                               std::vector<std::string>& warnings);

}  // namespace lockfilter::kallsyms
