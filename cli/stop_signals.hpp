#pragma once

#include <csignal>
#include <optional>

#include "base/fd.hpp"
#include "cli/command.hpp"

namespace lockfilter::cli {

/// While it lives, SIGINT, SIGTERM, SIGHUP and the end of --duration make fd() readable
/// instead of ending the process.
class StopSignals {
 public:
  struct Request {
    int signal;
    bool from_terminal;  ///< If so, the whole foreground process group got it too.
  };

  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// When `duration` has passed, acts as if sent SIGINT.
  void stop_after(std::optional<Duration> duration);
  int fd() const { return fd_.get(); }

  /// The signal mask from before, which a workload should start with.
  const sigset_t& original_mask() const { return original_mask_; }

 private:
  sigset_t original_mask_{};
  Fd fd_;
  std::optional<timer_t> timer_;
};

sigset_t stop_signal_set();
/// From a signalfd. Blocks until there is a request.
StopSignals::Request read_signal(int signals);

}  // namespace lockfilter::cli
