#pragma once

#include "profile/report/breakdown.hpp"
#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// All of a lock's waiting but its unknown part.
std::vector<report::Branch> branches_of(const LockBlame& lock, const report::Keys& rows_by,
                                        report::StackLayout layout);

}  // namespace lockfilter::stalls
