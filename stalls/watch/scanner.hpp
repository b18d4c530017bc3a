#pragma once

#include <functional>
#include <map>

#include "filter/attach/old_waits.hpp"
#include "stalls/model/kernel_facts.hpp"
#include "stalls/watch/task_list.hpp"
#include "stalls/tasks/retries.hpp"

namespace lockfilter::watch {

/// A task whose wait may turn out long.
struct Waiter {
  enum class Kind { unknown, idle, lock, other };

  lf_swept_task task{};
  std::uint64_t began = 0, found = 0;  ///< By CLOCK_MONOTONIC.
  Kind kind = Kind::unknown;
  std::optional<OldWait> spin;          ///< If it spins, for a lock that can sleep.
  std::optional<why::Attempt> attempt;  ///< If its wait is made of retries.
  bool was_looked_at = false;
};

/// By thread ID.
using Waiters = std::map<std::uint32_t, Waiter>;

/// Finds long waits with nothing attached. Each wait is judged once, so that one which lasts costs no more.
class Sweeper {
 public:
  /// It passes over tasks that have slept for less than `least_ns`. It calls `kernel` only to tell from a
  /// thread's stack whether its futex is a lock.
  Sweeper(const LiveMachine& machine, const session::Target& target, std::uint64_t least_ns,
          std::function<waits::KernelFacts&()> kernel);

  void sweep();
  /// Those of the last sweep that are not idle.
  Waiters& waiters() { return waiters_; }
  const Waiters& waiters() const { return waiters_; }
  bool still_waits(Waiter& waiter) const;
  /// For one that has turned out to be idle.
  void forget(std::uint32_t tid);
  void use_new_symbols() { tasks_.use_symbols_of(machine_); }

  const why::Viewer& viewer() const { return viewer_; }
  /// Whether the words of a futex could not be read since the last call.
  bool has_missed_futex() { return std::exchange(has_missed_futex_, false); }

 private:
  Waiter judge(const lf_swept_task& task, std::uint64_t now, OldWaitSearch& search);
  Waiter::Kind kind_of_sleep(const lf_task_view& task, OldWaitSearch& search);
  bool is_lock(const lf_unreported_wait& futex, const lf_task_view& task);
  std::optional<OldWait> spin_of(const lf_swept_task& task) const;

  const LiveMachine& machine_;
  const std::uint64_t least_ns_;
  const std::function<waits::KernelFacts&()> kernel_;
  session::FollowedTarget target_;
  why::Viewer viewer_;
  why::Retries retries_{machine_, viewer_};
  TaskList tasks_;
  Waiters waiters_;
  std::map<std::array<std::uint64_t, 4>, bool> is_lock_at_;  ///< By the place in a program that waits.
  bool has_missed_futex_ = false;
};

}  // namespace lockfilter::watch
