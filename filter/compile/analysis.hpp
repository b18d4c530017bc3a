#pragma once

#include "filter/compile/plan.hpp"

namespace lockfilter {

enum class Observer { ideal, clock };

/// False only if no sample can lead to `outcome`, LF_ACCEPT or LF_REJECT.
bool can_reach(const Plan& plan, unsigned outcome, Observer observer);

}  // namespace lockfilter
