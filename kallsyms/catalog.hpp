#pragma once

#include <string>
#include <vector>

#include "kallsyms/kernel_view.hpp"

namespace lockfilter::kallsyms {

/// Every static lock that there is evidence for, under a name that resolves to it: the named ones
/// first, in order. `glob` selects by that name or by the variable's.
std::vector<Lock> list_locks(const KernelView& kernel, const std::string& glob,
                             std::vector<std::string>& warnings);

/// Those of that list which lie at `address`, in a fraction of the time.
std::vector<Lock> locks_at(const KernelView& kernel, Address address);

std::vector<Address> static_percpu_rwsems(const KernelView& kernel);

}  // namespace lockfilter::kallsyms
