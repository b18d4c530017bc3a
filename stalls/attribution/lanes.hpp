// What each task of a chain did, over time.
#pragma once

#include "stalls/attribution/findings.hpp"

namespace lockfilter::stalls {

class Attributor;

/// Samples leave gaps, as timers are late.
inline constexpr std::uint64_t widest_gap_ns = 3'000'000;

/// In order, with those joined that are alike and no further apart than `gap_ns`.
std::vector<Stretch> joined(std::vector<Stretch> stretches, std::uint64_t gap_ns = widest_gap_ns);

/// One for each holder that samples have found.
std::vector<Lane> lanes_of(const std::vector<Attribution>& holdings, KernelFacts& kernel);

/// Gives a report of blame the lanes of the tasks in its heaviest chains, and the wake-ups among those.
void add_timeline(Report& report, const Attributor& attributor, KernelFacts& kernel, std::uint64_t started);

}  // namespace lockfilter::stalls
