// The ways in which kernels differ that change what we can do or conclude, as far as BTF tells them.
#pragma once

#include <string_view>

#include "kallsyms/types.hpp"

namespace lockfilter::kallsyms {

enum class Feature {
  contention_tracepoints,
  contended_release,
  mmap_lock_tracepoints,
  mm_owner,
  group_scheduling,
  preemptible_rcu,
  tasks_trace_rcu,
  prepared_samples,
  faultable_syscall_tracepoints,
  sleepable_syscall_programs,
  preemptible_tracepoints,
  fast_srcu,
};

struct FeatureFacts {
  Feature feature;
  std::string_view name;    ///< As in "this needs ...".
  std::string_view remedy;  ///< What brings it: a build option, or a version and its commit.
  std::string_view gives;
  bool (*probe)(const Types&);
};

const FeatureFacts& facts_of(Feature feature);
inline bool has(const Types& types, Feature feature) { return facts_of(feature).probe(types); }

/// The RCU Tasks Trace read sections that the kernel enters on its way to a program on a system call's
/// tracepoint.
inline unsigned rcu_trace_levels_of_syscall_tracepoints(const Types& types) {
  return (has(types, Feature::faultable_syscall_tracepoints) ? 1 : 0) +
         (has(types, Feature::sleepable_syscall_programs) ? 1 : 0);
}

}  // namespace lockfilter::kallsyms
