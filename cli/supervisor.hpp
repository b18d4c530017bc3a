// A process that is stuck in the kernel cannot exit, even on SIGKILL, and neither can one with a stuck
// thread. So a command runs in a child. The process that the shell waits for only supervises it, and can
// always leave.
#pragma once

#include <sys/types.h>

#include <optional>

#include "cli/command.hpp"

namespace lockfilter::cli {

/// The command's end of the arrangement.
class Supervisor {
 public:
  /// What the command tells the supervising process, each time that it changes.
  struct StatusUpdate {
    int proc_number = 0;  ///< The command's, in /proc.
    pid_t workload = 0;
    std::optional<Duration> duration;
    bool awaits_streams = true;
    std::optional<int> status;
  };

  /// Forks, and returns only in the child. If the parent has to give up, it exits with `failure_status`.
  explicit Supervisor(int failure_status);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  /// From now on the command must never wait for long, and has to end after `duration`.
  void expect_progress(std::optional<Duration> duration);
  /// From now on it may wait for its input, its profiler or the reader of its output, until it is
  /// interrupted. So it is at first.
  void expect_to_await_streams();
  /// If the parent gives up, it ends this process too.
  void add_workload(pid_t pid);
  /// All is said. The parent exits with `status` once we have cleaned up, or sooner if that takes long.
  void finish(int status);

 private:
  void send_status() const;

  int to_parent_ = -1;  ///< Open until the parent lets go.
  StatusUpdate updates_;
};

}  // namespace lockfilter::cli
