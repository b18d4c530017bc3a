// A recording's samples in order of time, as a trace with a track for each thread.
#pragma once

#include <map>

#include "profile/report/profile.hpp"
#include "profile/report/trace.hpp"

namespace lockfilter::report {

/// A sample of time is a slice for its lock, one for its state within that, and one for each frame. Those
/// that the next sample shares go on. A hold is a slice apart, and any other event is a mark.
class FlameChart {
 public:
  void add(const TimedSample& sample);
  /// `profile` is what those samples added up to.
  std::string finish(Profile& profile) &&;

 private:
  struct Slice {
    std::string name;
    std::string_view category;
    std::uint64_t begin = 0;
  };
  struct Thread {
    std::string comm;
    std::vector<Slice> open;  ///< The outermost first.
    std::uint64_t end = 0;
  };

  void add_interval(Trace::Track track, Thread& thread, const TimedSample& sample);
  void close_below(std::size_t depth, Trace::Track track, Thread& thread);

  Trace trace_;
  std::map<std::pair<std::int32_t, std::int32_t>, Thread> threads_;
  std::uint64_t untimed_ = 0;
};

}  // namespace lockfilter::report
