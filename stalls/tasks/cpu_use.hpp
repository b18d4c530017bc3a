// A task that can run is on a CPU, waits for one or is throttled, by turns. Which of those it is at one
// instant says little, least of all when we have just taken its CPU. So two readings of its counters are
// compared.
#pragma once

#include <map>

#include "bpf/abi/task_state.h"
#include "kallsyms/memory.hpp"

namespace lockfilter::stalls::snapshot {

struct CpuReading {
  std::uint64_t time = 0, runtime_ns = 0;
  lf_task_state state = LF_RUNNING;
  kallsyms::Address throttled_group = 0;
  std::map<kallsyms::Address, int> throttled_periods;  ///< By task_group.
  std::uint64_t switches = 0, voluntary_switches = 0;
};

struct CpuUse {
  lf_task_state state;
  kallsyms::Address throttled_group = 0;
};

/// How it spent most of the time between the two. `otherwise` if they do not tell.
inline CpuUse cpu_use_between(const CpuReading& first, const CpuReading& last, CpuUse otherwise) {
  if (2 * (last.runtime_ns - first.runtime_ns) >= last.time - first.time) return {LF_RUNNING};
  // With nohz_full, the runtime of a task that keeps its CPU is brought up to date only once a second.
  if (first.state == LF_RUNNING && last.switches == first.switches) return {LF_RUNNING};
  kallsyms::Address group = last.throttled_group != 0 ? last.throttled_group : first.throttled_group;
  int max_periods = 0;
  for (const auto& [each, periods] : last.throttled_periods) {
    const auto before = first.throttled_periods.find(each);
    const int more = periods - (before != first.throttled_periods.end() ? before->second : 0);
    if (more > max_periods) std::tie(group, max_periods) = std::pair(each, more);
  }
  if (group != 0) return {LF_THROTTLED, group};
  // One that has not slept was queued for all the rest, even if it is on a CPU just now.
  const bool was_queued =
      (first.state != LF_SLEEPING && last.voluntary_switches == first.voluntary_switches) ||
      (first.state == LF_PREEMPTED && last.state == LF_PREEMPTED);
  return was_queued ? CpuUse{LF_PREEMPTED} : otherwise;
}

}  // namespace lockfilter::stalls::snapshot
