#include "stalls/watch/first_looks.hpp"

#include "base/vectors.hpp"

namespace lockfilter::stalls::watch {

void FirstLooks::update(std::uint64_t now, bool hooks_time_locks) {
  std::map<std::uint32_t, std::uint64_t> due;
  for (const auto& [tid, waiter] : scanner_.waiters()) {
    if (waiter.spin || waiter.is_in_snapshot || waiter.began + over_ns_ > now) continue;
    if (hooks_time_locks && waiter.kind == Waiter::Kind::lock && !waits_.contains({tid, waiter.began}))
      continue;
    LongWait& wait = waits_[{tid, waiter.began}];
    wait.lasted_until = now;
    if (wait.needs_look && due.size() < LF_CHOSEN_TASKS) due[tid] = waiter.began;
  }
  if (!due.empty()) look_at(due, now);
}

void FirstLooks::look_at(const std::map<std::uint32_t, std::uint64_t>& began, std::uint64_t now) {
  Waiters& waiters = scanner_.waiters();
  const Snapshot found = find_waits_(
      transformed<Address>(began, [&](const auto& entry) { return waiters.at(entry.first).task.task; }));
  std::map<std::uint32_t, std::uint64_t> stayed;
  for (const auto& [tid, since] : began) {
    if (!scanner_.still_waits(waiters.at(tid))) continue;
    stayed[tid] = since;
    // One that retries may have been between two attempts.
    waits_.at({tid, since}).needs_look = waiters.at(tid).attempt.has_value();
  }
  for (ExplainedWait& explained : explain_each(stayed, found, now)) {
    LongWait& wait = waits_.at({explained.victim.tid, explained.began});
    wait.needs_look = false;
    wait.stand_in = std::make_unique<ExplainedWait>(std::move(explained));
  }
}

void FirstLooks::settle(std::uint32_t tid, std::uint64_t began, std::uint64_t ended) {
  for (auto each = waits_.lower_bound({tid, 0}); each != waits_.end() && each->first < std::pair(tid, ended);
       ++each) {
    LongWait& wait = each->second;
    if (wait.lasted_until <= began) continue;
    wait.needs_look = false;
    wait.stand_in.reset();
  }
}

FirstLooks::Ended FirstLooks::take_ended(bool is_last_call) {
  Ended ended;
  const Waiters& waiters = scanner_.waiters();
  for (auto each = waits_.begin(); each != waits_.end();) {
    const auto [tid, began] = each->first;
    const auto waiter = waiters.find(tid);
    const bool is_over = waiter == waiters.end() || waiter->second.began != began;
    if (!is_over && !is_last_call) {
      ++each;
      continue;
    }
    const LongWait wait = std::move(waits_.extract(each++).mapped());
    if (wait.needs_look) ++ended.lost;
    if (!wait.stand_in) continue;
    ExplainedWait& stand_in = ended.waits.emplace_back(std::move(*wait.stand_in));
    stand_in.ended = stand_in.seen_until = wait.lasted_until;
    stand_in.is_over = is_over;
  }
  return ended;
}

}  // namespace lockfilter::stalls::watch
