// What report makes of saved incidents.
#pragma once

#include <set>
#include <span>

#include "incidents/saved.hpp"

namespace lockfilter::incidents {

/// The incidents that have one class of lock, one root and one cause.
struct Rank {
  std::string lock_class, root, cause;
  bool root_is_guess = false;  ///< Guesses are ranked apart from facts.
  std::uint64_t count = 0, total_ns = 0;
  std::set<std::string> hosts;
  const Saved *longest = nullptr, *latest = nullptr;
};

/// Those that have stalled the machines for longest come first. The incidents are in order of time.
std::vector<Rank> ranking_of(std::span<const Saved> incidents);

/// How many more there were, that watch dropped or removed. Empty if there were none.
std::string missing_text(std::span<const Saved> incidents);

std::string ranking_text(std::span<const Saved> incidents, std::size_t most_rows);
std::string text_of(const Saved& incident);

/// One page that loads nothing. Each incident shows its own warnings, so `warnings` are the others.
std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings);
std::string folded(std::span<const Saved> incidents);

}  // namespace lockfilter::incidents
