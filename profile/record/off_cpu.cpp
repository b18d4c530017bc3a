#include "profile/record/off_cpu.hpp"

#include <algorithm>

namespace lockfilter::record {
namespace {

/// Every sleep ends with some wait for a CPU. One shorter than this counts as part of the sleep.
constexpr std::uint64_t notable_wait_ns = 200'000;

}  // namespace

void OffCpuIntervals::leave(std::uint32_t task, KeptSample kept) {
  if (!intervals_.insert_or_assign(task, Interval{std::move(kept)}).second) ++dropped_;
}

void OffCpuIntervals::wake(std::uint32_t task, std::uint64_t time, perfdata::State state,
                           std::uint64_t throttle_clock) {
  const auto found = intervals_.find(task);
  if (found == intervals_.end()) return;
  Interval& interval = found->second;
  if (interval.kept.sample.hold.state != perfdata::State::sleeping || interval.woken_at != 0) return;
  interval.woken_at = std::max(time, interval.kept.sample.time);
  interval.state_since_woken = state;
  interval.kept.throttle_clock = throttle_clock;
}

void OffCpuIntervals::resume(std::uint32_t task, std::uint64_t time, std::uint64_t waited_for_since,
                             std::uint64_t throttle_clock) {
  auto node = intervals_.extract(task);
  if (!node) return;
  auto& [kept, woken_at, state_since_woken] = node.mapped();
  const std::uint64_t whole_interval = time - kept.sample.time;
  if (kept.lock_without_waiter != 0) {
    if (waited_for_since == 0) return;
    kept.sample.time = std::max(kept.sample.time, waited_for_since);
  }
  kept.sample.time = std::max(kept.sample.time, kept.from);
  if (woken_at != 0 && time >= woken_at + notable_wait_ns) {
    end_at(kept, woken_at);
    kept.sample.hold.state = state_since_woken;
  }
  // The clock tells for how long it was throttled, but not when. Mostly it runs soon after that ends.
  const std::uint64_t throttled = throttle_clock - kept.throttle_clock;
  const bool is_same_clock = throttle_clock != 0 && throttled <= whole_interval + notable_wait_ns;
  if (kept.sample.hold.state == perfdata::State::preempted && is_same_clock && throttled != 0) {
    end_at(kept, time - std::min(throttled, whole_interval));
    kept.sample.hold.state = perfdata::State::throttled;
  }
  end_at(kept, time);
}

void OffCpuIntervals::resume_unseen(std::uint32_t task, std::uint64_t time, std::uint64_t waited_for_since,
                                    std::uint64_t cpu_time) {
  const KeptSample* left = start_of(task);
  if (left == nullptr) return;
  const std::uint64_t ran = cpu_time - left->sample.period;
  if (left->sample.period != 0 && ran < time - left->sample.time)
    return resume(task, time - ran, waited_for_since);
  dropped_ += intervals_.erase(task);
}

KeptSample* OffCpuIntervals::start_of(std::uint32_t task) {
  const auto found = intervals_.find(task);
  return found != intervals_.end() ? &found->second.kept : nullptr;
}

void OffCpuIntervals::end_at(KeptSample& kept, std::uint64_t time) {
  if (kept.until != 0) time = std::min(time, kept.until);
  if (time <= kept.sample.time) return;
  kept.sample.period = time - kept.sample.time;
  kept.sample.time = time;
  consume_(kept);
}

void OffCpuIntervals::finish(std::uint64_t time, const std::function<bool(std::uint32_t)>& is_still_away,
                             const std::function<std::uint64_t(std::uint64_t)>& waited_for_since) {
  dropped_ += std::erase_if(intervals_, [&](const auto& entry) { return !is_still_away(entry.first); });
  while (!intervals_.empty()) {
    const auto& [task, interval] = *intervals_.begin();
    resume(task, time, waited_for_since(interval.kept.lock_without_waiter));
  }
}

}  // namespace lockfilter::record
