#pragma once

#include <linux/perf_event.h>

#include "filter/compile/plan.hpp"

namespace lockfilter {

/// False for counting, dummy and bpf-output events, which take a program but never run it.
bool is_sampling_event(const perf_event_attr& event);

/// What an event's attributes do not say of the unit that counts it.
struct Pmu {
  std::string name;  ///< As in /sys/bus/event_source/devices.
  bool has_aux_area = false;
};

/// Throws if some of what `event` records would not pass through a filter, or would be falsified by one.
void check_wholly_filterable(const perf_event_attr& event, const Pmu& pmu);

/// Whether `event` may count or sample something else unless it is precise.
bool needs_precision(const perf_event_attr& event);

/// `event`, changed so that each sample reaches the filter at once, and is of the moment at which the locks
/// are tested, as far as that loses nothing. Only the first PERF_ATTR_SIZE_VER0 bytes matter.
perf_event_attr fitted_to_filter(const Plan& plan, perf_event_attr event);

/// A warning if `used` is less precise than `asked`, and the precision would have had an effect.
std::optional<std::string> warn_of_lost_precision(const perf_event_attr& asked, const perf_event_attr& used);

/// Throws if the filter cannot work on samples of `event`, and returns warnings otherwise.
/// `is_trace_event` is for tracepoints and probes, whose programs see no sample.
std::vector<std::string> check_event(const Plan& plan, const perf_event_attr& event, bool is_trace_event);

}  // namespace lockfilter
