#include "stalls/attribution/unnamed_holds.hpp"

#include <algorithm>

#include "base/vectors.hpp"

namespace lockfilter::stalls {
namespace {

// For all locks, and for each.
constexpr std::size_t max_holds = 1024, max_instants = 1024, max_running = 8192;

}  // namespace

Attribution UnnamedHolds::Hold::unknown(LockId lock, unsigned finding) const {
  Attribution attribution{lock, {{finding}}};
  for (const Instant& instant : instants)
    attribution.weight += instant.weight * (static_cast<double>(instant.unnamed) / instant.holders);
  return attribution;
}

std::uint32_t UnnamedHolds::Hold::unnamed_readers() const {
  std::uint32_t most = 0;
  std::size_t shared = 0;
  for (const Instant& instant : instants) {
    most = std::max(most, instant.readers);
    shared += instant.readers > instant.holders ? 1 : 0;
  }
  return 4 * shared > instants.size() ? most : 0;
}

void UnnamedHolds::Hold::halve_instants() {
  for (std::size_t i = 0; i + 1 < instants.size(); i += 2) {
    Instant merged = instants[i + 1];
    merged.weight += instants[i].weight;
    instants[i / 2] = merged;
  }
  instants.resize(instants.size() / 2);
}

std::vector<Attribution> UnnamedHolds::add(LockId lock, const lf_lock_sample& sample) {
  std::vector<Attribution> given_up;
  if (holds_.size() >= max_holds && !holds_.contains(lock)) {
    const auto oldest =
        std::ranges::min_element(holds_, {}, [](const auto& entry) { return entry.second.since; });
    given_up.push_back(oldest->second.unknown(oldest->first));
    holds_.erase(oldest);
  }
  Hold& hold = holds_[lock];
  // The lock has changed hands with no release that we know of, as when an interrupt let go of it.
  if (sample.held_since > hold.since)
    given_up.push_back(std::exchange(hold, {sample.held_since}).unknown(lock));
  if (!sample.covers_off_cpu) return given_up;
  if (sample.held_since < hold.since) {
    given_up.push_back({.lock = lock, .weight = Weight::of(sample)});
    return given_up;
  }
  if (hold.instants.size() == max_instants) hold.halve_instants();
  const std::uint32_t holders = std::max(sample.holders, 1U);
  hold.instants.push_back(
      {Weight::of(sample), holders, holders, std::max<std::uint32_t>(sample.readers, holders)});
  return given_up;
}

void UnnamedHolds::add_running(LockId lock, const lf_lock_sample& sample, Stack stack) {
  const auto hold = holds_.find(lock);
  if (hold == holds_.end() || hold->second.since != sample.held_since) return;
  auto& running = hold->second.running;
  if (running.size() >= max_running && !running.contains({sample.tid, stack})) stack = nullptr;
  if (running.size() < 2 * max_running || running.contains({sample.tid, stack}))
    running[{sample.tid, stack}] += Weight::of(sample) * (1.0 / std::max(sample.holders, 1U));
}

void UnnamedHolds::add_off_cpu(const lf_off_cpu_interval& interval, std::optional<Awaited> awaited,
                               Stack stack) {
  const auto oldest =
      history_.add(interval.tid, {interval.left, interval.woken, interval.returned, interval.state,
                                  interval.woken_state, std::move(awaited), std::move(stack)});
  if (oldest) forgotten_until_ = std::max(forgotten_until_, oldest->returned);
}

std::optional<Holding> UnnamedHolds::off_cpu_at(std::uint32_t tid, std::uint64_t time) const {
  const std::deque<Interval>& off_cpu = history_.of(tid);
  const auto interval = std::ranges::lower_bound(off_cpu, time, {}, &Interval::returned);
  if (interval == off_cpu.end() || interval->left > time) return std::nullopt;
  const bool was_woken = interval->woken != 0 && interval->woken <= time;
  return Holding{was_woken ? interval->woken_state : interval->state, {}, interval->awaited, interval->stack};
}

std::vector<Attribution> UnnamedHolds::release(LockId lock, const lf_release& release) {
  const auto found = holds_.find(lock);
  if (found == holds_.end() || found->second.since != release.held_since) return {};
  Hold& hold = found->second;
  // A reader that came, went and came again was there for none of the samples since.
  if (!hold.releasers.insert(release.tid).second && !release.is_last) return {};

  const TaskId holder = TaskId::of(release.holder);
  const std::uint32_t last_of_readers = hold.unnamed_readers();
  std::map<Holding, Weight> weights;
  for (auto entry = hold.running.lower_bound({release.tid, nullptr});
       entry != hold.running.end() && entry->first.first == release.tid; entry = hold.running.erase(entry))
    weights[{LF_RUNNING, holder, {}, entry->first.second}] += entry->second;

  const std::uint64_t unreported_until = std::max<std::uint64_t>(release.unreported_until, forgotten_until_);
  for (Instant& instant : hold.instants) {
    if (instant.weight.end > release.time) continue;
    instant.unnamed = release.is_last ? 0 : instant.unnamed - 1;
    std::optional<Holding> away = off_cpu_at(release.tid, instant.weight.end);
    if (!away && instant.weight.end <= unreported_until) away = Holding{LF_SLEEPING};
    if (!away) continue;
    away->task = holder;
    weights[*away] += instant.weight * (1.0 / instant.holders);
  }
  std::erase_if(hold.instants, [](const Instant& instant) { return instant.unnamed == 0; });
  if (release.is_last && hold.instants.empty()) holds_.erase(found);

  std::vector<Attribution> attributions;
  attributions.reserve(weights.size());
  for (const auto& [holding, weight] : weights)
    attributions.emplace_back(Attribution{lock, {holding}, LF_BY_RELEASE, weight}).holder.last_of_readers =
        last_of_readers;
  return attributions;
}

std::vector<Attribution> UnnamedHolds::end_io(LockId lock, const lf_release& release) {
  const auto found = holds_.find(lock);
  if (found == holds_.end() || found->second.since != release.held_since) return {};
  return {holds_.extract(found).mapped().unknown(lock, LF_HELD_FOR_IO)};
}

std::map<Holding, Weight> UnnamedHolds::weights_of(const Hold& hold, const Snapshot::Entry& holder,
                                                   std::uint64_t taken_at) const {
  std::map<Holding, Weight> weights;
  std::uint64_t last_ran = taken_at - std::min(holder.link.off_cpu_ns.value_or(0), taken_at);
  for (auto entry = hold.running.lower_bound({holder.kernel_tid, nullptr});
       entry != hold.running.end() && entry->first.first == holder.kernel_tid; ++entry) {
    weights[{LF_RUNNING, holder.id, {}, entry->first.second}] += entry->second;
    last_ran = std::max(last_ran, entry->second.end);
  }
  for (const Instant& instant : hold.instants) {
    if (std::optional<Holding> away = off_cpu_at(holder.kernel_tid, instant.weight.end)) {
      away->task = holder.id;
      weights[*away] += instant.weight;
    } else if (instant.weight.end > last_ran) {
      weights[{LF_NAMED_BY_RELEASE}] += instant.weight;
    }
  }
  return weights;
}

std::vector<Attribution> UnnamedHolds::attributed_by(const Snapshot& snapshot) const {
  std::vector<Attribution> attributions;
  for (const auto& [lock, hold] : holds_) {
    // A snapshot from before a hold began has found another holder.
    if (hold.since > snapshot.taken_at) {
      attributions.push_back(hold.unknown(lock));
      continue;
    }
    const Snapshot::Entry* waiter = snapshot.waiter_for(lock.address);
    const Suspects* suspects = waiter ? waiter->link.suspects.get() : nullptr;
    const bool has_one_holder = waiter && waiter->next.size() == 1 &&
                                (!suspects || (suspects->count == 1 && suspects->holders == 1U)) &&
                                snapshot.entries[waiter->next.front()].link.task.one_of_threads == 0;
    if (!has_one_holder) {
      attributions.push_back(hold.unknown(lock, LF_NAMED_BY_RELEASE));
      continue;
    }
    const Snapshot::Entry& holder = snapshot.entries[waiter->next.front()];
    for (const auto& [holding, weight] : weights_of(hold, holder, snapshot.taken_at))
      attributions.push_back({lock, {holding}, waiter->evidence, weight});
  }
  return attributions;
}

bool UnnamedHolds::has_samples_of(LockId lock) const {
  const auto hold = holds_.find(lock);
  return hold != holds_.end() && !hold->second.instants.empty();
}

std::vector<Attribution> UnnamedHolds::attributed_to(unsigned state) const {
  return transformed(holds_, [&](const auto& entry) { return entry.second.unknown(entry.first, state); });
}

void UnnamedHolds::clear() {
  holds_.clear();
  history_.clear();
}

}  // namespace lockfilter::stalls
