#pragma once

#include <chrono>
#include <cstdint>
#include <map>

#include "base/fd.hpp"

namespace lockfilter::blame {

/// Runs a BPF program on each CPU at a fixed period. The events have no buffer and record nothing.
class Timers {
 public:
  Timers(int program_fd, std::uint64_t period_ns);

  /// Now and then, starts them on CPUs that have come online.
  void follow_hotplug();

 private:
  struct Timer {
    Fd event;
    std::uint64_t count = 0;
  };
  void start_on(int cpu);

  int program_fd_;
  std::uint64_t period_ns_;
  std::map<int, Timer> timers_;
  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
};

}  // namespace lockfilter::blame
