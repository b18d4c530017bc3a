// Stages stalls whose truth is known, and holds all that why, blame and watch say of them against it.
#pragma once

#include <list>

#include "tests/record/recording.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {

/// The arguments of tests/answers/staged.cpp.
struct Plot {
  std::string kind, twist;
  int waiters = 1, bystanders = 0;

  /// The right end of a waiter's chain: the letter of a task, "cycle", a cause, or "" if nobody can be named.
  std::string answer() const;
};

inline void PrintTo(const Plot& plot, std::ostream* stream) {
  *stream << plot.kind << ' ' << plot.twist << ' ' << plot.waiters << ' ' << plot.bystanders;
}

/// One of them, under way.
class Staged {
 public:
  Staged(const Plot& given, std::size_t number, const std::string& folder);
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  ~Staged() { end(); }

  /// Their threads, each with its process, once all of them wait.
  std::map<pid_t, pid_t> waiters() const;
  void end();

  const Plot plot;

 private:
  std::optional<Process> process_;
};

/// What one command has said of a number of stalls.
struct Tally {
  std::size_t stalls = 0, waiters = 0, certain_names = 0;
  std::size_t right_answers = 0;  ///< Stalls whose main chain ends as it should.
  std::size_t innocents = 0, false_deadlocks = 0, unreported = 0;
};

/// By command. Each fault is a failure of the test too.
using Tallies = std::map<std::string, Tally>;
void examine(const std::vector<Plot>& plots, Tallies& tallies);

}  // namespace lockfilter::test
