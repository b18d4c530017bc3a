#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace lockfilter::test {

using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

/// LOCKFILTER_COMMAND puts another build under test.
inline const std::string lockfilter_path = std::getenv("LOCKFILTER_COMMAND")
                                               ? std::getenv("LOCKFILTER_COMMAND")
                                               : LOCKFILTER_BINARY_DIR "/lockfilter";

struct Outcome {
  int status = 0;  ///< As a shell would give it.
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// A child with its output captured. It is killed if it outlives this object, or the test.
class Process {
 public:
  explicit Process(const Words& command);
  /// A forked child that runs `body`, then exits with its result.
  explicit Process(const std::function<int()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  /// What it has written so far.
  std::string out() const;
  std::string err() const;
  /// Whether wait() would return at once.
  bool has_ended() const;
  Outcome wait();
  /// Waits until it has written `text` to stderr, or has ended. Returns whether it has written that.
  bool await_err(const std::string& text) const;

 private:
  Fd out_, err_;
  pid_t pid_ = -1;
};

Outcome run(const Words& command);
/// Returns its output, and throws if it fails.
std::string must_run(const Words& command);
Outcome run_lockfilter(Words arguments);

/// Writes to a file of the kernel's, such as a sysctl.
void write_setting(const std::string& path, std::string_view value);
/// In a guest, with those that it depends on, unless it is there already.
void load_module(const std::string& name, const std::string& parameters = "");

/// How often a task has slept, or been preempted.
std::uint64_t switches_of(pid_t tid, std::string_view kind = "voluntary");

/// Polls `condition`. The patience is generous, since an emulated guest on a busy host is slow.
bool eventually(const std::function<bool()>& condition,
                std::chrono::seconds timeout = std::chrono::seconds{120});

}  // namespace lockfilter::test
