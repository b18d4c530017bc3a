#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <vector>

#include "profile/record/tracepoint.hpp"

namespace lockfilter::record {

/// At most one is set. With neither, each event gets what suits it.
struct Rate {
  std::optional<std::uint64_t> frequency, period;
};

/// Something to take samples of.
struct Event {
  std::string name;
  perf_event_attr attr{};
  std::optional<Tracepoint> tracepoint;
  /// The time on the CPU that a sample stands for, if it stands for time.
  std::optional<std::uint64_t> nanoseconds;
  /// Set for cycles that stand for time. For those the above is only the usual time, and each sample is
  /// weighed.
  std::optional<std::uint32_t> cycles_in_a_ms;
};

/// All but tracepoints and raw codes.
std::vector<std::string> event_names();

/// `names` are as for perf record -e. With none: cycles where there is a PMU, and otherwise cpu-clock.
std::vector<Event> parse_events(const std::vector<std::string>& names, Rate rate,
                                std::vector<std::string>& warnings);

}  // namespace lockfilter::record
