#pragma once

#include <string_view>

#include "filter/compile/plan.hpp"
#include "grammar/syntax.hpp"
#include "lockfilter/program.hpp"

namespace lockfilter {

std::shared_ptr<const Plan> make_plan(const grammar::Node& filter, std::shared_ptr<const Machine> machine);

/// compile() for a tracepoint, whose own fields the filter may use.
Program compile(std::string_view filter, const Kernel& kernel,
                const std::vector<grammar::Field>& event_fields);

}  // namespace lockfilter
