#pragma once

#include <string_view>

#include "filter/compile/plan.hpp"
#include "grammar/syntax.hpp"
#include "lockfilter/program.hpp"

namespace lockfilter {

/// compile() for the recorder: the filter may use a tracepoint's own fields.
Program compile(std::string_view filter, const Kernel& kernel,
                const std::vector<grammar::Field>& event_fields, RecorderNeeds needs = {});

}  // namespace lockfilter
