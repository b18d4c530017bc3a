#pragma once

#include <map>
#include <optional>

#include "filter/compile/machine.hpp"
#include "kernel/lock_id.hpp"

namespace lockfilter::kernel {

/// Gives static locks their names.
class LockNames {
 public:
  explicit LockNames(const Machine& machine) : machine_(machine) {}

  /// Listing the static locks is slow, and is otherwise left until one turns up.
  void list_now();
  NamedLock name(LockId lock);

 private:
  const Machine& machine_;
  std::optional<std::multimap<Address, Lock>> static_locks_;
};

}  // namespace lockfilter::kernel
