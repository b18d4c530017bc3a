#pragma once

#include <linux/perf_event.h>

#include "filter/compile/plan.hpp"

namespace lockfilter {

/// False for counting, dummy and bpf-output events, which take a program but never run it.
bool is_sampling_event(const perf_event_attr& event);

/// Throws if the filter cannot work on samples of `event`, and returns warnings otherwise.
/// `is_trace_event` is for tracepoints and probes, whose programs see no sample.
std::vector<std::string> check_event(const Plan& plan, const perf_event_attr& event, bool is_trace_event);

}  // namespace lockfilter
