// Some waits are made of short sleeps: those for a lock with a timeout, which is asked for again, and dirty
// throttling. One look cannot tell such a wait from several brief ones, so its task is looked at repeatedly.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "why/viewer.hpp"

namespace lockfilter::why {

/// The latest sleep that was seen of such a wait. Times are those of CLOCK_MONOTONIC.
struct Attempt {
  Address task = 0;
  std::uint64_t subject = 0;  ///< A hash of the lock and its owner, or of the system call.
  std::uint64_t switches = 0, began = 0;
  std::uint64_t deadline = 0;  ///< 0 for a throttle.
  std::uint64_t seen = 0, missed = 0, runtime_ns = 0;
  unsigned misses = 0;    ///< Since it was seen.
  bool is_stale = false;  ///< Its task had run again before its lock's owner and its deadline were read.
};

class Retries {
 public:
  Retries(const LiveMachine& machine, const Viewer& viewer) : machine_(machine), viewer_(viewer) {}

  /// Nothing unless it sleeps in such a way. A futex may still turn out to be no lock.
  std::optional<Attempt> attempt_of(const lf_task_view& task) const;
  /// Looks at its task again, and returns whether that is still in the same wait.
  bool goes_on(Attempt& attempt) const;

  /// All tasks. Those that were between two attempts are given as they were a moment later.
  std::vector<lf_task_view> tasks_with_attempts() const;

 private:
  std::map<Address, lf_task_view> catch_in_attempts(std::set<Address> tasks) const;
  bool add_timed_lock(const lf_task_view& task, Attempt& attempt) const;
  bool add_dirty_throttle(const lf_task_view& task, Attempt& attempt) const;

  const LiveMachine& machine_;
  const Viewer& viewer_;
};

/// Whether `next` is of the same wait as `last`. A sleep that ended before its deadline got the lock.
bool is_retry_of(const Attempt& last, const Attempt& next);

}  // namespace lockfilter::why
