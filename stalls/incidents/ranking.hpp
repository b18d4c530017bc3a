// What report makes of several incidents, which it gets in order of time.
#pragma once

#include <span>

#include "stalls/incidents/collection.hpp"

namespace lockfilter::stalls::incidents {

/// The incidents that have one class of lock, one root and one cause.
struct Rank {
  std::uint64_t count = 0, total_ns = 0;
  std::set<std::string> hosts;
  const Saved *longest = nullptr, *latest = nullptr;
};

/// Those that have stalled the machines for longest come first.
std::vector<Rank> ranking_of(std::span<const Saved> incidents);
std::string ranking_text(std::span<const Saved> incidents, std::size_t max_rows);
std::string ranking_json(std::span<const Saved> incidents, const std::vector<std::string>& warnings);

/// How many more there were, that watch dropped or removed. Empty if there were none.
std::string missing_text(std::span<const Saved> incidents);

/// One page that loads nothing. Each incident shows its own warnings, so `warnings` are the others.
std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings);
/// The same page, for an answer of blame or why.
std::string page_of(const Report& answer, const std::vector<std::string>& warnings);

}  // namespace lockfilter::stalls::incidents
