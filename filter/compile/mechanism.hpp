#pragma once

#include "filter/compile/plan.hpp"
#include "grammar/syntax.hpp"

namespace lockfilter {

/// Resolves the lock of the plan's last step, and gives it the cheapest mechanisms that are right.
void plan_lock_test(const grammar::LockTest& test, bool negated, Plan& plan);

}  // namespace lockfilter
