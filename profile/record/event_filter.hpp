#pragma once

#include <string>
#include <vector>

#include "filter/compile/plan.hpp"
#include "lockfilter/program.hpp"
#include "profile/record/events.hpp"

namespace lockfilter::record {

/// The fields of tracepoints that all of `events` have.
std::vector<grammar::Field> shared_fields(const std::vector<Event>& events);

/// Compiles `expression`, which may use the fields that all of `events` have, and makes the events sample
/// whatever else it reads. Throws if it cannot work on one of them.
Program compile_for_events(const std::string& expression, const Kernel& kernel, std::vector<Event>& events,
                           RecorderNeeds needs, std::vector<std::string>& warnings);

}  // namespace lockfilter::record
