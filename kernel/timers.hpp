#pragma once

#include <cstdint>
#include <future>
#include <memory>

#include "kernel/cpus.hpp"

namespace lockfilter::kernel {

/// Runs a BPF program on each CPU: at one period while they are fast, and otherwise at another.
/// The events have no buffer and record nothing. Each change has to reach every CPU, one of which may be
/// stuck, so it happens in the background.
class Timers {
 public:
  /// They start out slow.
  Timers(int program_fd, std::uint64_t period_ns, std::uint64_t slow_period_ns);

  bool are_fast() const { return are_fast_; }
  void set_fast(bool fast);
  /// Call it now and then. It throws if an earlier change has failed.
  void follow_hotplug();

 private:
  struct Events;

  std::shared_ptr<Events> events_;
  Hotplug hotplug_;
  HelperThread helper_;
  std::vector<std::future<void>> changes_;
  bool are_fast_ = false;
};

}  // namespace lockfilter::kernel
