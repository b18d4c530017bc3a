#pragma once

#include "profile/perfdata/writer.hpp"
#include "stalls/model/report.hpp"
#include "stalls/sample/user_stacks.hpp"

namespace lockfilter::stalls::sample {

/// Writes a perf.data whose samples are holders' stacks, each weighted by the waiting that it caused.
void save_recording(perfdata::Destination destination, std::vector<std::string> command_line,
                    const Report& findings, const UserStacks& user_stacks);

}  // namespace lockfilter::stalls::sample
