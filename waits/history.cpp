#include "waits/history.hpp"

#include <algorithm>

namespace lockfilter::waits {

void History::add(const lf_absence& absence, std::optional<Awaited> awaited, Stack stack) {
  by_tid_[absence.tid].push_back({absence.left, absence.woken, absence.returned, absence.state,
                                  absence.woken_state, std::move(awaited), std::move(stack)});
  order_.push_back(absence.tid);
  if (order_.size() <= longest_) return;
  const auto oldest = by_tid_.find(order_.front());
  forgotten_until_ = std::max(forgotten_until_, oldest->second.front().returned);
  oldest->second.pop_front();
  if (oldest->second.empty()) by_tid_.erase(oldest);
  order_.pop_front();
}

std::optional<Holding> History::at(std::uint32_t tid, std::uint64_t time) const {
  const auto task = by_tid_.find(tid);
  if (task == by_tid_.end()) return std::nullopt;
  const auto absence = std::ranges::lower_bound(task->second, time, {}, &Absence::returned);
  if (absence == task->second.end() || absence->left > time) return std::nullopt;
  const bool was_woken = absence->woken != 0 && absence->woken <= time;
  return Holding{was_woken ? absence->woken_state : absence->state, {}, absence->awaited, absence->stack};
}

void History::clear() {
  by_tid_.clear();
  order_.clear();
}

}  // namespace lockfilter::waits
