#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

namespace lockfilter::blame {

struct Options {
  // Whose waits count. With neither, everyone's do.
  std::vector<pid_t> processes;      ///< And those that they start.
  std::vector<std::string> cgroups;  ///< And those below them.

  std::vector<std::string> locks;   ///< If any, only these. They are hooked if they record no holder.
  std::chrono::nanoseconds over{};  ///< If not zero, only waits this long.
  unsigned frequency = 499;
  std::string system_map;
};

}  // namespace lockfilter::blame
