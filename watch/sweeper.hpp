#pragma once

#include <map>
#include <set>

#include "filter/attach/old_waits.hpp"
#include "watch/task_list.hpp"
#include "why/viewer.hpp"

namespace lockfilter::watch {

/// A task whose wait may turn out long.
struct Waiter {
  enum class Kind { idle, lock, other };

  lf_swept_task task{};
  std::uint64_t began = 0, found = 0;  ///< By CLOCK_MONOTONIC.
  Kind kind = Kind::idle;
  std::optional<OldWait> spin;  ///< If it spins, for a lock that can sleep.
  Address unsure_futex = 0;     ///< The key of one that only its waiter's stack can tell from an idle one.
  bool was_looked_at = false;
};

/// By thread ID.
using Waiters = std::map<std::uint32_t, Waiter>;

/// Finds long waits with nothing attached. Each wait is judged once, so that one which lasts costs no more.
class Sweeper {
 public:
  /// It passes over tasks that have slept for less than `least_ns`.
  Sweeper(const LiveMachine& machine, const session::Target& target, std::uint64_t least_ns);

  void sweep();
  /// Those of the last sweep that are not idle.
  Waiters& waiters() { return waiters_; }
  const Waiters& waiters() const { return waiters_; }
  bool still_waits(const Waiter& waiter) const;
  /// Its waiters count as idle from now on.
  void ignore_futex(Address key);

  const why::Viewer& viewer() const { return viewer_; }

 private:
  Waiter judge(const lf_swept_task& task, std::uint64_t now, OldWaitSearch& search);
  std::optional<OldWait> spin_of(const lf_swept_task& task) const;

  const LiveMachine& machine_;
  session::FollowedTarget target_;
  why::Viewer viewer_;
  TaskList tasks_;
  Waiters waiters_;
  std::set<std::pair<Address, std::uint64_t>> idle_;  ///< Tasks, each with its count of switches.
  std::set<Address> idle_futexes_;
};

}  // namespace lockfilter::watch
