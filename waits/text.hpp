// Findings, for a terminal.
#pragma once

#include "profile/report/breakdown.hpp"
#include "waits/advice.hpp"

namespace lockfilter::waits {

/// Indented lines, each with its share.
std::string tree_text(const std::vector<report::Branch>& branches, report::Selection selection);

std::string text_of(const Findings& findings, const Circumstances& circumstances);
std::string text_of(const LongWaitBlame& wait, const Circumstances& circumstances);

}  // namespace lockfilter::waits
