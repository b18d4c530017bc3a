#pragma once

#include "cli/output.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::cli {

Json profile_json(const report::Profile& profile, const report::Keys& keys, report::HoldOrder order);

}  // namespace lockfilter::cli
