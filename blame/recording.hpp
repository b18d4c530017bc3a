#pragma once

#include "profile/perfdata/writer.hpp"
#include "waits/findings.hpp"

namespace lockfilter::blame {

/// Writes a perf.data whose samples are holders' stacks, each weighted by the waiting that it caused.
void save_recording(perfdata::Destination destination, std::vector<std::string> command_line,
                    const waits::Findings& findings, const std::vector<std::string>& warnings);

}  // namespace lockfilter::blame
