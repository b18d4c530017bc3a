#pragma once

#include "profile/perfdata/records.hpp"
#include "profile/report/operations.hpp"

namespace lockfilter::report {

/// What a task's time goes to.
enum class Cause {
  cpu,
  no_cpu,
  cpu_quota,
  reclaim,
  cgroup_reclaim,
  compaction,
  dirty_throttle,
  page_fault,
  disk,
  journal,
  frozen,
  fuse,
  network,
  pipe,
  rcu,
  work,
  child,
  timer,
  lock,
  other,
  io_limit,
  peer,
  owner_exited,
  forked,
  idle,
};

inline constexpr std::string_view cause_names[] = {
    "cpu",        "no-cpu",       "cpu-quota", "reclaim", "cgroup-reclaim", "compaction", "dirty-throttle",
    "page-fault", "disk",         "journal",   "frozen",  "fuse",           "network",    "pipe",
    "rcu",        "work",         "child",     "timer",   "lock",           "other",      "io-limit",
    "peer",       "owner-exited", "forked",    "idle"};
inline std::string_view name_of(Cause cause) { return cause_names[static_cast<int>(cause)]; }

Cause cause_of(perfdata::State state, const lf_activity& activity, Calls kernel);

bool is_in_page_fault(Calls kernel);

}  // namespace lockfilter::report
