#pragma once

#include <string>

#include "bpf/abi/record.h"
#include "filter/compile/plan.hpp"
#include "kernel/lock_names.hpp"

namespace lockfilter::record {

/// Names the lock that made a filter true, in a way that a filter accepts.
class MatchedLocks {
 public:
  explicit MatchedLocks(const Plan& plan);

  /// Empty if no lock did.
  std::string name_of(const lf_kept& kept);

 private:
  const Plan& plan_;
  kernel::LockNames names_;
};

}  // namespace lockfilter::record
