#pragma once

#include <unistd.h>

#include <chrono>
#include <utility>

#include "base/text.hpp"
#include "cli/output.hpp"

namespace lockfilter::cli {

/// A line on stderr, if that is a terminal. It is rewritten during long work, and erased at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  /// It asks for the `text` only when a new line is due.
  template <class Text>
  void show(const Text& text) {
    if (!is_on_terminal_ || Clock::now() < next_) return;
    next_ = Clock::now() + interval;
    is_shown_ = true;
    // The cursor goes back to the start, so that a workload's output writes over the line.
    print_to_stderr(formatted("{}\033[K\r", text()));
  }

  void erase() {
    if (std::exchange(is_shown_, false)) print_to_stderr("\r\033[K");
  }

  /// Since the start.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{250};

  const bool is_on_terminal_ = ::isatty(STDERR_FILENO) != 0;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point next_ = started_ + interval;
  bool is_shown_ = false;
};

}  // namespace lockfilter::cli
