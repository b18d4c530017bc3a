#include "stalls/attribution/history.hpp"

#include <algorithm>

namespace lockfilter::waits {

void History::add(const lf_absence& absence, std::optional<Awaited> awaited, Stack stack) {
  const auto oldest =
      absences_.add(absence.tid, {absence.left, absence.woken, absence.returned, absence.state,
                                  absence.woken_state, std::move(awaited), std::move(stack)});
  if (oldest) forgotten_until_ = std::max(forgotten_until_, oldest->returned);
}

std::optional<Holding> History::at(std::uint32_t tid, std::uint64_t time) const {
  const std::deque<Absence>& absences = absences_.of(tid);
  const auto absence = std::ranges::lower_bound(absences, time, {}, &Absence::returned);
  if (absence == absences.end() || absence->left > time) return std::nullopt;
  const bool was_woken = absence->woken != 0 && absence->woken <= time;
  return Holding{was_woken ? absence->woken_state : absence->state, {}, absence->awaited, absence->stack};
}

}  // namespace lockfilter::waits
