// Names for locks on kernels that list no variables.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "kallsyms/kernel_view.hpp"

namespace lockfilter::kallsyms {

/// The one static lock of that kind which those functions take.
struct WellKnownLock {
  std::string_view name;
  LockKind kind;
  std::string_view functions;  ///< Alternatives, since kernels rename and inline them.
};

std::span<const WellKnownLock> well_known_locks();

/// Nothing if none of its functions is there and takes exactly one such lock, or if they disagree.
std::optional<Address> locate(const WellKnownLock& lock, const KernelView& kernel);

}  // namespace lockfilter::kallsyms
