#pragma once

#include <string>
#include <vector>

#include "profile/report/causes.hpp"
#include "stalls/model/stacks.hpp"

namespace lockfilter::stalls {

using perfdata::State;
using report::Cause;

struct Frame {
  std::uint64_t address = 0;
  std::string function;
};

/// What a task was doing, with everything named.
struct Activity {
  report::Operation operation;
  Cause cause = Cause::other;
  std::string cause_object;  ///< A device, a mount, a peer, a cgroup or a lock. Empty if it is not known.
  std::vector<Frame> stack;  ///< Leaf first. Empty if it could not be had.
  std::vector<std::string> user_stack;
  std::string user_function;  ///< The innermost of those that is the program's own.
  lf_activity words{};
  Limit limit;  ///< Behind cpu-quota, cgroup-reclaim and io-limit.

  void set_cause(Cause throttled_by, const Limit& by_limit);
  std::vector<std::string_view> functions() const;
  /// Whether a function on its stack has one of these in its name.
  bool passes_through(std::initializer_list<std::string_view> parts) const;
  /// The same for the innermost outside the scheduler.
  bool sleeps_in(std::initializer_list<std::string_view> parts) const;
  /// Whether it waits for a part of XFS's log that the disk has been given already.
  bool awaits_log_write() const {
    return cause == Cause::journal &&
           sleeps_in({"xlog_wait_on_iclog", "xlog_force_", "xfs_log_force", "xlog_state_get_iclog"});
  }
  /// A text that is equal for two activities which would print alike.
  std::string key() const;
};

Activity explain(State state, const Stack& stack, KernelFacts& kernel);

/// "[unknown]" if it is not known.
std::string function_at(Address address, KernelFacts& kernel);

}  // namespace lockfilter::stalls
