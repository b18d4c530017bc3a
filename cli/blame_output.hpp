#pragma once

#include <string>

#include "cli/output.hpp"
#include "profile/blame/findings.hpp"

namespace lockfilter::cli {

/// What the text may suggest doing next.
struct BlameContext {
  std::string target;     ///< The options that chose the waiters, for a shell.
  bool can_track = true;  ///< Whether --lock can attach hooks on this kernel.
};

std::string blame_text(const blame::Findings& findings, const BlameContext& context);
std::string blame_text(const blame::LongWait& wait, const BlameContext& context);

Json blame_json(const blame::Findings& findings);
Json blame_json(const blame::LongWait& wait);

}  // namespace lockfilter::cli
