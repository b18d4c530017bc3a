#pragma once

#include <linux/bpf.h>

#include <cstdint>

#include "base/fd.hpp"

namespace lockfilter {

/// What goes on a perf event in place of the filter: a stub that jumps to it, or else keeps the sample.
/// Tasks that inherit the event keep its program for good, but the kernel empties the stub's jump table
/// when our descriptor closes, even on SIGKILL.
class Gate {
 public:
  Gate(bpf_prog_type type, int filter_fd);

  /// Returns the link, or none with errno set.
  Fd attach(int perf_fd, std::uint64_t cookie) const;
  /// How often the kernel skipped the stub, and so kept a sample unfiltered.
  std::uint64_t skipped_runs() const;
  /// Stops filtering at once. Closing does so a moment later, but without waiting for a grace period.
  void open_wide() const;

 private:
  Fd jump_table_;
  Fd stub_;
};

}  // namespace lockfilter
