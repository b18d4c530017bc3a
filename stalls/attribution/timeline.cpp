#include "stalls/attribution/timeline.hpp"

#include <algorithm>
#include <utility>

namespace lockfilter::stalls {
namespace {

/// A chain that is longer and stays so is followed by the snapshot at the end of the run.
constexpr std::size_t deepest = 16;
/// A branch with less than this share of an attribution is not followed further.
constexpr double least_branch = 0.002;

bool is_in(const HoldingChain& chain, const Holding& holding) {
  const auto is_same = [&](const Holding& other) { return other.task == holding.task; };
  return holding.state < LF_HANDOFF &&
         (is_same(chain) ||
          std::ranges::any_of(chain.beyond, is_same, [](const auto& link) { return link.first; }));
}

/// Whether a holder that is already in the chain closes a deadlock: each task from it on stayed in one sleep
/// throughout, and so can have let go of nothing. A cycle of shorter waits may be made of different moments.
bool closes_cycle(const HoldingChain& chain, const Attribution& closing) {
  constexpr std::uint64_t least_samples = 3, least_ns = 50'000'000;
  const auto is_its_sleep = [&](const Holding& link) {
    return link.task == closing.holder.task && link.sleep == closing.holder.sleep;
  };
  bool is_closed = is_its_sleep(chain);
  for (const auto& [link, evidence] : chain.beyond)
    is_closed = is_its_sleep(link) || (is_closed && link.sleep && evidence != LF_BY_STACK);
  return is_closed && closing.holder.sleep && closing.evidence != LF_BY_STACK &&
         closing.weight.samples >= least_samples && closing.weight.end - closing.weight.begin >= least_ns;
}

}  // namespace

void Timeline::add(const Attribution& attribution) {
  const std::deque<Entry>& earlier = entries_.of(attribution.lock);
  const std::uint64_t latest_end =
      std::max(attribution.weight.end, earlier.empty() ? 0 : earlier.back().latest_end);
  if (const auto oldest = entries_.add(attribution.lock, {attribution, latest_end}))
    forgotten_until_ = std::max(forgotten_until_, oldest->latest_end);
}

std::vector<Attribution> Timeline::during(LockId lock, std::uint64_t begin, std::uint64_t end,
                                          const Timeline& pending, bool with_next_sample) const {
  std::vector<Attribution> attributions;
  for (const Timeline* timeline : {this, &pending}) {
    const std::deque<Entry>& entries = timeline->entries_.of(lock);
    for (auto past = entries.rbegin(); past != entries.rend() && past->latest_end > begin; ++past) {
      const Weight& whole = past->attribution.weight;
      if (whole.end <= begin || whole.begin >= end) continue;
      // A single sample is of an instant, though it stands for more.
      if (whole.samples == 1 && whole.end > end && !with_next_sample) continue;
      const std::uint64_t first = std::max(whole.begin, begin), last = std::min(whole.end, end);
      const double part = 1.0 * (last - first) / std::max<std::uint64_t>(whole.end - whole.begin, 1);
      attributions.emplace_back(past->attribution).weight = {first, last,
                                                             std::max<std::uint64_t>(whole.samples * part, 1),
                                                             whole.span * part, whole.waiting * part};
    }
  }
  return attributions;
}

void Timeline::follow(const Attribution& attribution, const Timeline& pending, double least,
                      std::vector<Attribution>& parts) const {
  const Holding& last = attribution.holder.last();
  const Weight& weight = attribution.weight;
  if (!last.awaited && wakers_) return wakers_->extend(attribution, parts);
  // A task that has been woken waits for a CPU, and no longer for the holder.
  if (!last.awaited || last.state == LF_PREEMPTED || last.state == LF_THROTTLED || weight.span <= least ||
      attribution.holder.beyond.size() == deepest)
    return parts.push_back(attribution);

  std::map<std::pair<Holding, lf_evidence>, Weight> holdings;
  double seen = 0;
  const auto collect = [&](bool with_next_sample) {
    holdings.clear();
    seen = 0;
    for (const Attribution& other :
         during(last.awaited->lock, weight.begin, weight.end, pending, with_next_sample)) {
      const bool is_cycle = closes_cycle(attribution.holder, other);
      if (other.holder.task != last.task || other.holder.state >= LF_HANDOFF || is_cycle)
        seen += other.weight.span;
      if (is_cycle) holdings[{{LF_CYCLE, other.holder.task}, other.evidence}] += other.weight;
      if (!is_in(attribution.holder, other.holder)) holdings[{other.holder, other.evidence}] += other.weight;
    }
  };
  // As in Account::divide(), samples are scaled up at most twofold.
  const double half = (weight.end - weight.begin) / 2.0;
  collect(false);
  // CPUs' timers are out of step, so the nearest sample of a short wait's holder may come just after it.
  if (seen < half) collect(true);

  const double all = std::max(seen, half);
  double left = 1;
  for (const auto& [holding, held] : holdings) {
    Attribution longer = attribution;
    longer.holder.beyond.push_back(holding);
    longer.weight = Weight{held.begin, held.end, 0, weight.span, weight.waiting} * (held.span / all);
    left -= held.span / all;
    follow(longer, pending, least, parts);
  }
  if (left > 1e-9) parts.emplace_back(attribution).weight = weight * left;
}

std::vector<Attribution> Timeline::follow(const Attribution& attribution, const Timeline& pending) const {
  std::vector<Attribution> parts;
  follow(attribution, pending, least_branch * attribution.weight.span, parts);
  std::uint64_t samples = attribution.weight.samples;
  for (Attribution& part : parts) part.weight.samples = std::exchange(samples, 0);
  return parts;
}

std::vector<Attribution> Timeline::holdings(LockId lock, std::uint64_t begin, std::uint64_t end,
                                            const Timeline& pending) const {
  std::vector<Attribution> attributions;
  std::vector<LockId> locks{lock};
  for (std::size_t i = 0; i < std::min(locks.size(), deepest); ++i) {
    for (Attribution& attribution : during(locks[i], begin, end, pending)) {
      const std::optional<Awaited>& awaited = attribution.holder.awaited;
      if (awaited && std::ranges::count(locks, awaited->lock) == 0) locks.push_back(awaited->lock);
      if (attribution.holder.state < LF_HANDOFF) attributions.push_back(std::move(attribution));
    }
  }
  return attributions;
}

Account Timeline::explain(LockId lock, const lf_wait_total& wait, const Timeline& pending) const {
  Account account;
  account.add(wait);
  const std::uint64_t begin = std::clamp<std::uint64_t>(forgotten_until_, wait.end - wait.total, wait.end);
  account.unsampled_ns += wait.total - (wait.end - begin);
  for (const Attribution& attribution : during(lock, begin, wait.end, pending)) {
    account.samples += attribution.weight.samples;
    for (const Attribution& part : follow(attribution, pending))
      account.add(part.holder, {part.weight.span, part.evidence});
  }
  return account;
}

}  // namespace lockfilter::stalls
