#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace lockfilter::test {

using Words = std::vector<std::string>;

inline const std::string lockfilter_path = LOCKFILTER_BINARY_DIR "/lockfilter";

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
  Outcome wait();

 private:
  Fd out_, err_;
  pid_t pid_ = -1;
};

Outcome run(const Words& command);
Outcome run_lockfilter(Words arguments);

/// Polls `condition`. The patience is generous, since an emulated guest on a busy host is slow.
bool eventually(const std::function<bool()>& condition,
                std::chrono::seconds patience = std::chrono::seconds{120});

}  // namespace lockfilter::test
