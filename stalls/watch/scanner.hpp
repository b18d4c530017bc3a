#pragma once

#include <functional>
#include <map>

#include "filter/attach/old_waits.hpp"
#include "stalls/model/kernel_facts.hpp"
#include "stalls/tasks/retries.hpp"
#include "stalls/watch/known_places.hpp"
#include "stalls/watch/task_list.hpp"

namespace lockfilter::stalls::watch {

/// A task whose wait may turn out long.
struct Waiter {
  enum class Kind { unknown, idle, lock, runtime_lock, other };

  lf_scanned_task task{};
  std::uint64_t began = 0, found = 0;  ///< By CLOCK_MONOTONIC.
  Kind kind = Kind::unknown;
  std::optional<OldWait> spin;               ///< If it spins, for a lock that can sleep.
  std::optional<snapshot::Attempt> attempt;  ///< If its wait is made of retries.
  bool is_in_snapshot = false;
};

/// By thread ID.
using Waiters = std::map<std::uint32_t, Waiter>;

/// Finds long waits with nothing attached. Each wait is classified once, so that one which lasts costs no
/// more.
class TaskScanner {
 public:
  /// It passes over tasks that have slept for less than `least_ns`. It calls `kernel` only to tell from a
  /// thread's stack whether its futex is a lock.
  TaskScanner(const LiveMachine& machine, const snapshot::KernelReader& kernel_reader, std::uint64_t least_ns,
              std::function<KernelFacts&()> kernel)
      : machine_(machine), kernel_reader_(kernel_reader), least_ns_(least_ns), kernel_(std::move(kernel)) {}

  /// Takes what TaskList::scan() has found, and returns those of them that are idle.
  std::vector<lf_scanned_task> update(std::span<const lf_scanned_task> tasks);
  /// The tasks of the last scan that are not idle.
  Waiters& waiters() { return waiters_; }
  const Waiters& waiters() const { return waiters_; }
  bool still_waits(Waiter& waiter) const;
  /// Whether the words of a futex could not be read since the last call.
  bool has_missed_futex() { return std::exchange(has_missed_futex_, false); }

 private:
  Waiter classify(const lf_scanned_task& task, std::uint64_t now, OldWaitSearch& search);
  void classify_timer(const lf_task_view& task, Waiter& waiter);
  Waiter::Kind kind_of_sleep(const lf_task_view& task, OldWaitSearch& search);
  bool is_lock(const lf_unreported_wait& futex, const lf_task_view& task);
  bool is_runtime_lock(const lf_task_view& task);
  bool verdict_on_place(const lf_task_view& task, std::uint64_t question,
                        const std::function<bool(std::uint32_t stack)>& decide);
  std::optional<OldWait> spin_of(const lf_scanned_task& task) const;

  const LiveMachine& machine_;
  const snapshot::KernelReader& kernel_reader_;
  const std::uint64_t least_ns_;
  const std::function<KernelFacts&()> kernel_;
  snapshot::Retries retries_{machine_, kernel_reader_};
  Waiters waiters_;
  KnownPlaces places_;
  bool has_missed_futex_ = false;
};

}  // namespace lockfilter::stalls::watch
