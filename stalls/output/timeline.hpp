// What the tasks of a report did over time, for its page and for a trace.
#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

struct Lanes {
  std::vector<Lane> lanes;
  std::uint64_t duration_ns = 0;
};

/// Those of a snapshot end with it, and each goes back to when its task last ran.
Lanes timeline_of(const Report& report);

/// The JSON of trace events. Of several reports, each is shown as a process, and starts at 0.
std::string trace_of(std::span<const Report* const> reports, const std::vector<std::string>& warnings);

/// Whether it is only ever a suspect, or behind one.
bool is_guess(const Task& task, const Report& report);

}  // namespace lockfilter::stalls
