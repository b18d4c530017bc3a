#pragma once

#include <cstdint>
#include <future>
#include <memory>

#include "kernel/cpus.hpp"

namespace lockfilter::kernel {

/// Runs a BPF program on each CPU at a fixed period, while it is asked to. The events have no buffer and
/// record nothing. Each change has to reach every CPU, one of which may be stuck, so it happens in the
/// background.
class Timers {
 public:
  /// They start out stopped.
  Timers(int program_fd, std::uint64_t period_ns);

  bool are_running() const { return are_running_; }
  void set_running(bool running);
  /// Call it now and then. It throws if an earlier change has failed.
  void follow_hotplug();

 private:
  struct Events;

  std::shared_ptr<Events> events_;
  Hotplug hotplug_;
  HelperThread helper_;
  std::vector<std::future<void>> changes_;
  bool are_running_ = false;
};

}  // namespace lockfilter::kernel
