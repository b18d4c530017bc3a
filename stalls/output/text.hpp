// A report, for a terminal.
#pragma once

#include "stalls/output/advice.hpp"

namespace lockfilter::stalls {

std::string text_of(const Report& findings, const Circumstances& circumstances);
std::string text_of(const LongWaitBlame& wait, const Circumstances& circumstances);

/// The one that the first "cause:" line tells of. Nothing if there is no stall.
std::optional<Chain> chain_of_cause(const Report& findings);
/// The last lines of an incident's text.
std::string summary_and_remedy(const Report& incident);

}  // namespace lockfilter::stalls
