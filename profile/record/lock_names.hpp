#pragma once

#include <map>
#include <string>

#include "bpf/record.h"
#include "filter/compile/plan.hpp"
#include "lockfilter/kernel.hpp"

namespace lockfilter::record {

/// Names the lock that made a filter true, in a way that a filter accepts.
class LockNames {
 public:
  LockNames(const Plan& plan, const Kernel& kernel);

  /// Empty if no lock did.
  std::string name_of(const lf_kept& kept) const;

 private:
  const Plan& plan_;
  std::map<std::pair<std::uint64_t, LockKind>, std::string> static_locks_;
};

}  // namespace lockfilter::record
