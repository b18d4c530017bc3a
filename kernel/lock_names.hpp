#pragma once

#include <map>
#include <vector>

#include "filter/compile/machine.hpp"
#include "kernel/lock_id.hpp"

namespace lockfilter::kernel {

/// Gives static locks their names.
class LockNames {
 public:
  explicit LockNames(const Machine& machine) : machine_(machine) {}

  /// Listing the static locks is slow, and is otherwise left until several have turned up.
  void list_now();
  NamedLock name(LockId lock);

 private:
  const std::vector<Lock>& static_locks_at(Address address);

  const Machine& machine_;
  std::map<Address, std::vector<Lock>> static_locks_;
  bool has_all_ = false;
};

}  // namespace lockfilter::kernel
