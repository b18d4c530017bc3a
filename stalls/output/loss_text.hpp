#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// A warning for each kind of loss. `advice` is how to take fewer samples with the command that is running.
std::vector<std::string> warnings_about(const Losses& losses, std::string_view advice);

}  // namespace lockfilter::stalls
