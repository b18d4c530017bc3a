#pragma once

#include <chrono>
#include <set>

#include "cli/filtering.hpp"

namespace lockfilter::cli {

/// A launcher can start a profiler without our shim, by clearing its environment or closing its descriptors.
/// This looks for such a one among a command's descendants.
class EscapeSearch {
 public:
  EscapeSearch(int command, int requests, const ForeignEvents& events);

  /// The shim calls in before it opens an event, so a process that has it is never mistaken for one without.
  void add_known_profiler(int pid) { known_.insert(pid); }
  /// Call it often. If it finds one, it ends that and throws.
  void search_if_due();

 private:
  void search_below(int pid) const;
  bool has_sampling_event(int pid) const;

  int command_;
  int requests_;  ///< The descriptor on which the preloaded library sends them.
  const ForeignEvents& events_;
  bool can_search_;
  std::set<int> known_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace lockfilter::cli
