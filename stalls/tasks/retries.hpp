// Some waits are made of short sleeps: those for a lock with a timeout, which is asked for again, and dirty
// throttling. One snapshot cannot tell such a wait from several brief ones, so its task is looked at
// repeatedly.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>

#include "stalls/tasks/kernel_reader.hpp"

namespace lockfilter::stalls::snapshot {

constexpr std::chrono::milliseconds between_polls{3};

/// The latest sleep that was seen of such a wait. Times are those of CLOCK_MONOTONIC.
struct Attempt {
  enum class Kind { timed_lock, dirty_throttle, same_place };

  Kind kind = Kind::timed_lock;
  Address task = 0;
  std::uint64_t subject = 0;  ///< A hash of the lock and its owner, or of the system call.
  std::uint64_t switches = 0, began = 0;
  std::uint64_t deadline = 0;  ///< Of a timed lock.
  std::uint64_t seen = 0, missed = 0, runtime_ns = 0;
  std::uint64_t voluntary_switches = 0;  ///< Of a throttled writer.
  unsigned misses = 0;                   ///< Since it was seen.
  bool is_stale = false;  ///< Its task had run again before its lock's owner and its deadline were read.
};

class Retries {
 public:
  Retries(const LiveMachine& machine, const KernelReader& kernel_reader)
      : machine_(machine), kernel_reader_(kernel_reader) {}

  /// The try that a task sleeps in, if its wait is made of retries. A futex may yet turn out to be no lock.
  std::optional<Attempt> attempt_of(const lf_task_view& task) const;
  /// The same for a sleep that its user stack has shown to be for a lock. Nothing if that has no timeout.
  std::optional<Attempt> retry_of(const lf_task_view& task) const;
  /// Looks at its task again, and returns whether that is still in the same wait.
  bool goes_on(Attempt& attempt) const;

  /// All tasks. Those that were between two attempts are given as they were a moment later. Times off the CPU
  /// run until it returns.
  std::vector<lf_task_view> tasks_with_attempts() const;

  struct Caught {
    lf_task_view view;  ///< It has no stack.
    Attempt attempt;
  };
  /// Looks at these tasks repeatedly, for as long as a pause between two attempts can be.
  std::map<Address, Caught> catch_in_attempts(std::set<Address> tasks) const;
  std::uint64_t voluntary_switches_of(const lf_task_view& task) const;

 private:
  void add_stacks(std::map<Address, Caught>& caught) const;
  std::uint64_t call_of(const lf_task_view& task) const;
  std::optional<Attempt> attempt_of(const lf_task_view& task, Attempt::Kind kind) const;
  std::uint64_t deadline_of(const lf_futex_call& call, const lf_task_view& task,
                            const Attempt& attempt) const;
  bool add_place(const lf_task_view& task, Attempt& attempt) const;
  bool add_timed_lock(const lf_task_view& task, Attempt& attempt) const;
  bool add_dirty_throttle(const lf_task_view& task, Attempt& attempt) const;

  const LiveMachine& machine_;
  const KernelReader& kernel_reader_;
};

/// Whether `next` is of the same wait as `last`. A sleep that ended before its deadline got the lock.
bool is_retry_of(const Attempt& last, const Attempt& next);

}  // namespace lockfilter::stalls::snapshot
