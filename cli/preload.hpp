#pragma once

#include <linux/perf_event.h>

#include <string>

#include "base/fd.hpp"
#include "cli/shim/protocol.h"

namespace lockfilter::cli {

/// Our end of the shim that is preloaded into a profiler.
class Preload {
 public:
  /// An event that the profiler has opened, or none before its first. It waits for the answer.
  struct Request {
    perf_event_attr attr{};
    pid_t sender = 0;
    Fd event;
    Fd reply;

    void answer(shim_answer answer) const;
  };

  /// Throws if the dynamic loader would not preload anything into `program`.
  explicit Preload(const std::string& program);

  /// For the child, just before it executes the program.
  void install() const;

  /// Readable when there is a request.
  int fd() const { return ours_.get(); }
  Request receive() const;

 private:
  Fd library_, ours_, theirs_;
};

}  // namespace lockfilter::cli
