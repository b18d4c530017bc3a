#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "kernel/target.hpp"

namespace lockfilter::stalls::sample {

struct Options {
  kernel::Target target;            ///< Whose waits count.
  std::vector<std::string> locks;   ///< If any, only these. They are hooked if they record no holder.
  std::chrono::nanoseconds over{};  ///< If not zero, only waits this long.
  unsigned frequency = 499;
  std::string system_map;
  bool user_stacks = false;
  /// For watch: little memory, no account of the target's time, and a wait that has begun counts whole.
  bool stays_loaded = false;
};

}  // namespace lockfilter::stalls::sample
