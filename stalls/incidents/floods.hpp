// A flood is a series of incidents with no long pause. Its first tells how it began, and its longest how bad
// it was, so those two are the last to be given up.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "stalls/incidents/ids.hpp"

namespace lockfilter::stalls::incidents {

/// Lets a burst through, and from then on one in each interval.
class RateLimit {
 public:
  RateLimit(std::uint64_t burst, std::uint64_t interval_ns)
      : allowance_ns_(burst * interval_ns), interval_ns_(interval_ns) {}

  bool admits(std::uint64_t now) {
    const std::uint64_t paid_until = std::max(paid_until_, now) + interval_ns_;
    if (paid_until > now + allowance_ns_) return false;
    paid_until_ = paid_until;
    return true;
  }

 private:
  std::uint64_t allowance_ns_, interval_ns_, paid_until_ = 0;
};

/// Says which incidents are saved, when they come too fast to save all.
class Admission {
 public:
  /// Incidents of one `kind` have the same class, root and cause. Each kind has floods of its own.
  bool admits(const std::string& kind, std::uint64_t length_ns, std::uint64_t now);

 private:
  static constexpr std::uint64_t burst = 30, interval_ns = 2'000'000'000;
  struct Flood {
    std::uint64_t last_seen = 0, longest_admitted_ns = 0;
  };

  RateLimit for_any_{burst, interval_ns}, for_first_and_longest_{burst, interval_ns};
  std::map<std::string, Flood> floods_;  ///< By kind.
};

/// An incident in a folder.
struct Stored {
  IdParts id;
  WallTime started;
  std::uint64_t duration_ns = 0, bytes = 0;
  bool is_under_way = false;  ///< So that it would only be saved again.
};

/// The indexes of those to remove, so that the rest take no more than `room`. `files` has the oldest first.
std::vector<std::size_t> to_remove(std::span<const Stored> files, std::uint64_t room);

}  // namespace lockfilter::stalls::incidents
