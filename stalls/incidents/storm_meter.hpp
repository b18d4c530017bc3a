// A storm is a time in which a task loses much of its time to waits for locks, however short each is. Scans
// only suggest one. This says when to measure, with the hooks attached, and which tasks are in one.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>

#include "stalls/incidents/stall.hpp"

namespace lockfilter::stalls {

class StormMeter {
 public:
  /// The share is of this much time.
  static constexpr std::uint64_t span_ns = 2'000'000'000;
  /// The waits are added up once in this.
  static constexpr std::uint64_t window_ns = span_ns / 4;

  /// With a share of 0, it finds none.
  explicit StormMeter(double share) : share_(share) {}

  void suspect(std::uint32_t tid, std::uint64_t now);
  bool wants_hooks(std::uint64_t now) const;
  /// Leaves out the tasks that have waited too little in a window that long to be worth explaining.
  std::vector<lf_wait_total> worth_explaining(std::vector<lf_wait_total> sums, std::uint64_t length_ns) const;
  /// Takes one window's sums. Returns those that belong to a storm, of this window and of earlier ones.
  std::vector<ExplainedWait> add(std::vector<ExplainedWait> sums, std::uint64_t begin, std::uint64_t end);

 private:
  struct Window {
    std::uint64_t begin = 0, end = 0, waited_ns = 0;
    std::vector<ExplainedWait> untold;
  };
  struct Cleared {
    std::uint64_t until = 0, for_ns = 0;
  };

  /// Of the latest span, before `end`.
  static double share_of(const std::deque<Window>& windows, std::uint64_t end);
  void stop_measuring(std::uint64_t now);

  const double share_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::deque<Window>> windows_;  ///< By task.
  std::set<std::uint32_t> suspects_;
  std::map<std::uint32_t, Cleared> cleared_;  ///< Suspects that have been measured in vain.
  bool is_measuring_ = false;
  std::uint64_t measured_ns_ = 0, measured_until_ = 0, storm_since_ = 0, rests_until_ = 0;
};

}  // namespace lockfilter::stalls
