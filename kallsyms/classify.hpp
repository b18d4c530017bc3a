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

/// Resolves a symbol or an address, by the first evidence that there is.
StaticLock resolve_static_lock(const grammar::LockName& name, const KernelView& kernel,
                               std::vector<std::string>& warnings);

}  // namespace lockfilter::kallsyms
