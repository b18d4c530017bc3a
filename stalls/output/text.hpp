// A report, for a terminal.
#pragma once

#include "stalls/output/advice.hpp"

namespace lockfilter::stalls {

std::string text_of(const Report& findings, const Circumstances& circumstances);
std::string text_of(const LongWaitBlame& wait, const Circumstances& circumstances);

}  // namespace lockfilter::stalls
