#pragma once

#include <functional>
#include <unordered_map>

#include "profile/record/kept_sample.hpp"

namespace lockfilter::record {

/// Pairs a task's leaving the CPU with its return. Tasks go by the kernel's own numbers.
class OffCpuIntervals {
 public:
  /// Gets each interval as it ends. Its time is the end, and its period the length.
  using Consumer = std::function<void(const KeptSample&)>;

  explicit OffCpuIntervals(Consumer consume) : consume_(std::move(consume)) {}

  /// Until the interval ends, the period of `kept` is the CPU time that the task has used, or 0.
  void leave(std::uint32_t task, KeptSample kept);
  /// A sleeper can run again, and waits for a CPU in `state`.
  void wake(std::uint32_t task, std::uint64_t time, perfdata::State state, std::uint64_t throttle_clock = 0);
  /// `waited_for_since` is of the interval's lock_without_waiter, or 0 if that still has none.
  void resume(std::uint32_t task, std::uint64_t time, std::uint64_t waited_for_since = 0,
              std::uint64_t throttle_clock = 0);
  /// The task came back at some time before `time`. The CPU time that it has used since it left tells when.
  void resume_unseen(std::uint32_t task, std::uint64_t time, std::uint64_t waited_for_since,
                     std::uint64_t cpu_time);
  /// What was kept as the task left. Null if it is not away.
  KeptSample* start_of(std::uint32_t task);
  /// Ends the open intervals at `time`, but drops those of tasks that have returned without our hearing.
  void finish(std::uint64_t time, const std::function<bool(std::uint32_t task)>& is_still_away,
              const std::function<std::uint64_t(std::uint64_t lock)>& waited_for_since);

  /// Intervals of unknown length, since we did not hear of their end.
  std::uint64_t dropped() const { return dropped_; }

 private:
  struct Interval {
    KeptSample kept;
    std::uint64_t woken_at = 0;
    perfdata::State state_since_woken{};
  };

  void end_at(KeptSample& kept, std::uint64_t time);

  Consumer consume_;
  std::unordered_map<std::uint32_t, Interval> intervals_;
  std::uint64_t dropped_ = 0;
};

}  // namespace lockfilter::record
