#include "stalls/attribution/history.hpp"

#include <algorithm>

namespace lockfilter::stalls {

void History::add(const lf_off_cpu_interval& interval, std::optional<Awaited> awaited, Stack stack) {
  const auto oldest =
      intervals_.add(interval.tid, {interval.left, interval.woken, interval.returned, interval.state,
                                    interval.woken_state, std::move(awaited), std::move(stack)});
  if (oldest) forgotten_until_ = std::max(forgotten_until_, oldest->returned);
}

std::optional<Holding> History::at(std::uint32_t tid, std::uint64_t time) const {
  const std::deque<Interval>& off_cpu = intervals_.of(tid);
  const auto interval = std::ranges::lower_bound(off_cpu, time, {}, &Interval::returned);
  if (interval == off_cpu.end() || interval->left > time) return std::nullopt;
  const bool was_woken = interval->woken != 0 && interval->woken <= time;
  return Holding{was_woken ? interval->woken_state : interval->state, {}, interval->awaited, interval->stack};
}

}  // namespace lockfilter::stalls
