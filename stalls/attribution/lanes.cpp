#include "stalls/attribution/lanes.hpp"

#include <algorithm>

#include "stalls/attribution/attributor.hpp"

namespace lockfilter::stalls {
namespace {

template <class Value>
void keep_last(std::vector<Value>& values, std::size_t most) {
  values.erase(values.begin(), values.end() - std::min(values.size(), most));
}

Lane* lane_of(std::vector<Lane>& lanes, std::pair<std::uint32_t, std::uint64_t> identity) {
  const auto lane = std::ranges::find(lanes, identity, [](const Lane& each) { return each.task.identity(); });
  return lane != lanes.end() ? &*lane : nullptr;
}

std::vector<Lane> empty_lanes_for(const Report& report) {
  constexpr std::size_t max_lanes = 20;
  std::vector<const Chain*> chains = report.chains();
  std::ranges::stable_sort(chains, std::greater{}, &Chain::wait_ns);
  std::vector<Lane> lanes;
  for (const Chain* chain : chains) {
    for (const Link& link : chain->links) {
      if (lanes.size() < max_lanes && link.task.one_of_threads == 0 && !lane_of(lanes, link.task.identity()))
        lanes.push_back({link.task});
    }
  }
  return lanes;
}

void add_stretches_of(const Wakers::Interval& interval, Lane& lane) {
  const Holding& holding = interval.holding;
  const bool is_for_lock = holding.awaited || (holding.kind && holding.kind->lock());
  lane.stretches.push_back({interval.left, interval.woken, is_for_lock ? "waiting" : "sleeping"});
  lane.stretches.push_back(
      {interval.woken, interval.returned, std::string(name_of(static_cast<State>(interval.woken_state)))});
}

}  // namespace

std::vector<Stretch> joined(std::vector<Stretch> stretches, std::uint64_t gap_ns) {
  std::ranges::stable_sort(stretches, {}, &Stretch::begin);
  std::vector<Stretch> result;
  for (Stretch next : stretches) {
    if (!result.empty()) {
      Stretch& last = result.back();
      if (last.state == next.state && next.begin <= last.end + gap_ns)
        last.end = std::max(last.end, next.end);
      next.begin = std::max(next.begin, last.end);
    }
    if (next.begin < next.end) result.push_back(next);
  }
  return result;
}

std::vector<Lane> lanes_of(const std::vector<Attribution>& holdings, KernelFacts& kernel) {
  std::vector<Lane> lanes;
  for (const Attribution& attribution : holdings) {
    const HoldingChain& holder = attribution.holder;
    Lane* lane = lane_of(lanes, {holder.task.tid, holder.task.started});
    if (!lane) lane = &lanes.emplace_back(Lane{describe(holder.task, kernel)});
    const auto state = static_cast<State>(holder.state);
    const bool waits = holder.awaited && (state == State::sleeping || state == State::running);
    lane->stretches.push_back(
        {attribution.weight.begin, attribution.weight.end, std::string(waits ? "waiting" : name_of(state))});
  }
  for (Lane& lane : lanes) lane.stretches = joined(std::move(lane.stretches));
  return lanes;
}

void add_timeline(Report& report, const Attributor& attributor, KernelFacts& kernel, std::uint64_t started) {
  constexpr std::size_t max_locks = 5, max_stretches = 1000, max_wake_ups = 10'000;
  const std::uint64_t ended = started + report.duration_ns;
  std::vector<Lane> lanes = empty_lanes_for(report);
  std::vector<WakeUp> wake_ups;
  for (Lane& lane : lanes) {
    for (const Wakers::Interval& interval : attributor.intervals_of(lane.task)) {
      add_stretches_of(interval, lane);
      const std::optional<Wakers::Waker>& waker = interval.wait->waker;
      if (waker && interval.woken == interval.wait->end && waker->time >= started && waker->time <= ended &&
          lane_of(lanes, {waker->task.tid, waker->task.started}))
        wake_ups.push_back({waker->time - started, waker->task.tid, lane.task.tid});
    }
  }
  for (const LockBlame& lock : std::span(report.locks).first(std::min(report.locks.size(), max_locks))) {
    for (const Lane& sampled : lanes_of(attributor.holdings_of(lock.lock.id, started, ended), kernel)) {
      if (Lane* lane = lane_of(lanes, sampled.task.identity()))
        lane->stretches.insert(lane->stretches.end(), sampled.stretches.begin(), sampled.stretches.end());
    }
  }
  for (Lane& lane : lanes) {
    lane.count_from(started, ended);
    lane.stretches = joined(std::move(lane.stretches), 0);
    keep_last(lane.stretches, max_stretches);
  }
  std::ranges::stable_sort(wake_ups, {}, &WakeUp::time);
  keep_last(wake_ups, max_wake_ups);
  report.lanes = std::move(lanes);
  report.wake_ups = std::move(wake_ups);
}

}  // namespace lockfilter::stalls
