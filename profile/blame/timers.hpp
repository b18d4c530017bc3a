#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>

#include "base/helper_thread.hpp"

namespace lockfilter::blame {

/// Runs a BPF program on each CPU at a fixed period. The events have no buffer and record nothing.
class Timers {
 public:
  Timers(int program_fd, std::uint64_t period_ns);

  /// Now and then, starts them on CPUs that have come online. That takes locks, so it happens in the
  /// background.
  void follow_hotplug();

 private:
  struct Events;

  void start_check();

  std::shared_ptr<Events> events_;
  HelperThread helper_;
  std::future<void> check_;
  std::chrono::steady_clock::time_point last_check_;
};

}  // namespace lockfilter::blame
