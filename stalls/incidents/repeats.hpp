// An incident is a stall with its repeats: later stalls of the same root and class, each within ten seconds
// of the last.
#pragma once

#include "stalls/incidents/stall.hpp"

namespace lockfilter::stalls {

/// An incident as it stands at one time.
struct IncidentVersion {
  std::uint64_t number = 0;  ///< The same for each of its versions.
  /// Whether a wait goes on that is not meant to last. A standby's is, and a storm has none.
  bool is_hang = false;
  std::uint64_t began = 0;  ///< By CLOCK_MONOTONIC.
  Report report;            ///< It lacks what is known only as it is saved, such as its ID and its host.

  // What is new since the version before:
  std::uint64_t new_stalls = 0;
  std::vector<std::uint64_t> ended_lengths;
  std::map<std::string, std::uint64_t> waited_ns;  ///< By the victims' container or cgroup.
  /// The container or cgroup of whoever has most of the resource at the root, or else of the root. Empty if
  /// there is neither.
  std::string root_place;
};

class Repeats {
 public:
  explicit Repeats(std::uint64_t over_ns) : over_ns_(over_ns) {}

  /// Returns the number of the incident that a stall belongs to from now on.
  std::uint64_t begin(const Stall& stall);
  /// While that stall goes on.
  IncidentVersion version_with(std::uint64_t number, const Stall& stall, std::uint64_t now);
  void end(std::uint64_t number, Stall stall);
  /// The incidents with stalls that have ended since their last version. With `is_last_call` none is held
  /// back.
  std::vector<IncidentVersion> take_due(std::uint64_t now, bool is_last_call);

 private:
  struct Series {
    Stall ended;
    Chain chain;
    std::string lock_class;
    bool is_storm = false, has_open_stall = false, has_untold_end = false;
    std::uint64_t stalls = 0, stalled_ns = 0, longest_ns = 0, next_version = 0;
    std::uint64_t earlier_part_ns = 0;  ///< What has ended of the latest stall.
    IncidentVersion news;
    std::map<std::string, std::uint64_t> told_ns;
  };

  static IncidentVersion version_of(std::uint64_t number, Series& series, const Stall* open,
                                    std::uint64_t now);

  std::uint64_t over_ns_;
  std::map<std::uint64_t, Series> series_;  ///< By number.
  std::uint64_t numbers_ = 0;
};

}  // namespace lockfilter::stalls
