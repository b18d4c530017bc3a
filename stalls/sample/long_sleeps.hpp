#pragma once

#include <chrono>

#include "stalls/sample/probes.hpp"

namespace lockfilter::stalls::sample {

/// Work that passes over all tasks. It is due only so often that it takes a small part of the time.
class Pace {
 public:
  bool is_due() const { return std::chrono::steady_clock::now() >= next_; }

  template <class Work>
  void run(const Work& work) {
    constexpr int rests_for = 20;
    constexpr std::chrono::milliseconds shortest_rest{80};
    const auto start = std::chrono::steady_clock::now();
    work();
    const auto end = std::chrono::steady_clock::now();
    next_ = end + std::max<std::chrono::nanoseconds>(shortest_rest, (end - start) * rests_for);
  }

 private:
  std::chrono::steady_clock::time_point next_;
};

/// A waker is known only once it has ended a sleep, when it is too late to see what it did meanwhile. So this
/// looks at each long sleep once while it lasts, for those whose waker a snapshot can find beforehand.
class LongSleeps {
 public:
  LongSleeps(Probes& probes, Attributor& attributor, UserStacks& stacks)
      : probes_(probes), attributor_(attributor), stacks_(stacks) {}

  /// Looks at those that have become long since the last call. Returns whether a snapshot would tell who
  /// holds one of the target's up.
  bool look();
  /// Follows the tasks that hold up the target's.
  void follow(const Snapshot& snapshot);
  /// Gives those that have not ended their user stacks, and returns them.
  std::vector<ReportedSleep> with_stacks(std::span<const lf_open_time> open);

 private:
  Probes& probes_;
  Attributor& attributor_;
  UserStacks& stacks_;
  Pace pace_;
  std::uint64_t listed_until_ = 0, on_cpu_ns_ = 0, ran_until_ = 0;
  unsigned looks_for_doubts_ = 0;
};

}  // namespace lockfilter::stalls::sample
