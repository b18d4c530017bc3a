#pragma once

#include "cli/output.hpp"
#include "waits/findings.hpp"

namespace lockfilter::cli {

Json blame_json(const waits::Findings& findings);
Json blame_json(const waits::LongWaitBlame& wait);

}  // namespace lockfilter::cli
