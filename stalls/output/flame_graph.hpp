// The stacks of reports: what was waited for, each task of a chain, and then the last one's functions.
#pragma once

#include "profile/report/flame_graph.hpp"
#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// Lines of "outer;inner weight".
std::string folded(std::span<const Report* const> reports);
/// A gzipped profile.proto.
std::string pprof(std::span<const Report* const> reports, const std::vector<std::string>& warnings);
report::FlameGraph flame_graph_of(std::span<const Report* const> reports);

/// The name, marked if it is a guess.
inline std::string hedged(const std::string& name, bool is_guess) {
  return is_guess ? "probably " + name : name;
}

}  // namespace lockfilter::stalls
