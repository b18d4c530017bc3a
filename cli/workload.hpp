#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "cli/stop_signals.hpp"

namespace lockfilter::cli {

/// The command after "--". It is forked at once, but waits for start() before it is executed,
/// so that events can be opened on it first.
class Workload {
 public:
  /// `prepare` runs in the child, just before the command.
  Workload(const std::vector<std::string>& command, const StopSignals& signals, Supervisor& supervisor,
           const std::function<void()>& prepare = {});
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  /// Ends the command if it still runs.
  ~Workload();

  /// Throws if the command cannot be executed.
  void start();
  pid_t pid() const { return pid_; }
  /// Readable once the command has ended.
  int exit_fd() const { return pidfd_.get(); }
  /// Passes a stop request on, unless the terminal has done so.
  void forward(StopSignals::Request request) const;
  /// Its exit status as a shell would give it.
  int wait();

 private:
  std::string name_;
  pid_t pid_ = -1;
  Fd pidfd_;
  Fd channel_;
  std::optional<int> status_;
};

}  // namespace lockfilter::cli
