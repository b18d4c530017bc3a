#pragma once

#include "stalls/incidents/saved.hpp"

namespace lockfilter::stalls::incidents {

/// The earliest first, and each stall once. A hang may have been copied more than once as it grew, and two
/// runs of watch on one machine each save the same stall.
std::vector<Saved> without_duplicates(std::vector<Saved> incidents);

}  // namespace lockfilter::stalls::incidents
