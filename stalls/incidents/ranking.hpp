// What report makes of several incidents, which it gets in order of time.
#pragma once

#include <span>

#include "stalls/incidents/collection.hpp"

namespace lockfilter::stalls::incidents {

/// Incidents with one class of lock, one root and one cause are one row. Those that have stalled the machines
/// for longest come first.
std::string ranking_text(std::span<const Saved> incidents, std::size_t max_rows);
std::string ranking_json(std::span<const Saved> incidents, const std::vector<std::string>& warnings);

/// How many more there were, that watch dropped or removed. Empty if there were none.
std::string missing_text(std::span<const Saved> incidents);

/// One page that loads nothing. Each incident shows its own warnings, so `warnings` are the others.
std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings);

}  // namespace lockfilter::stalls::incidents
