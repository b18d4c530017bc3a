// A stall is the waits that have one root and go on at one time.
#pragma once

#include <list>

#include "stalls/attribution/explained_waits.hpp"

namespace lockfilter::stalls {

/// Waits that are no further apart are one stall.
constexpr std::uint64_t gap_within_stall(std::uint64_t over_ns) { return over_ns / 5; }

inline constexpr std::uint64_t second_ns = 1'000'000'000;

struct Stall {
  static constexpr std::size_t max_waits = 20'000;

  std::uint64_t began = UINT64_MAX, ended = 0;
  std::list<ExplainedWait> waits;
  std::size_t waits_left_out = 0;
  Losses losses;
  std::vector<std::string> warnings;
  /// If not 0, it is a storm, which is over only once nothing has come by then.
  std::uint64_t storm_until = 0;

  /// Adds a wait that is over. Past the first hundred or so, those that are alike become one sum, so that a
  /// stall which keeps coming back takes no more memory.
  void add_ended(ExplainedWait wait);
  /// Takes in a later one.
  void add(Stall later);

 private:
  std::map<std::string, ExplainedWait*> sums_;
};

/// The report on one or more stalls, and the chain to its root.
std::pair<Report, Chain> incident_of(const std::vector<const Stall*>& stalls);

}  // namespace lockfilter::stalls
