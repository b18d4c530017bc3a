#pragma once

#include <span>

#include "stalls/model/activity.hpp"

namespace lockfilter::stalls {

struct Sleep : Activity {
  std::uint64_t ns = 0;
};

/// All the time of the target's tasks. A wait for a lock counts as that, whether the task spins, sleeps or
/// has yet to get a CPU.
struct Times {
  std::uint64_t running_ns = 0, runnable_ns = 0, lock_ns = 0, other_ns = 0;
  std::vector<Sleep> sleeps;  ///< They add up to other_ns, largest first.

  std::uint64_t total_ns() const { return running_ns + runnable_ns + lock_ns + other_ns; }
};

/// `parts` are exact, and `sleeps` partly sampled.
Times account_for(std::span<const lf_times> parts, const std::map<Stack, std::uint64_t>& sleeps,
                  KernelFacts& kernel);

}  // namespace lockfilter::stalls
