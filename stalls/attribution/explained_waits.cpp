#include "stalls/attribution/explained_waits.hpp"

#include <algorithm>

#include "base/vectors.hpp"
#include "stalls/attribution/attributor.hpp"
#include "stalls/model/trees.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t few_parts = 4, explanations_for_a_lock = 64, max_links_of_a_wait = 16,
                      max_with_lanes = 16;

/// As if all of it had been as the snapshot has found it.
LockBlame blame_by_snapshot(const NamedLock& lock, const Chain& chain, std::uint64_t wait_ns) {
  LockBlame blame{.lock = lock, .wait_ns = wait_ns, .suspects = chain.links.front().suspects};
  if (!chain.holder() || (blame.suspects && !blame.suspects->fit_the_count())) {
    blame.unknown_ns = wait_ns;
    if (chain.links.front().has_no_holder()) blame.without_holder_ns[chain.links.front().cause] = wait_ns;
    return blame;
  }
  Holder& holder = blame.holders.emplace_back(Holder{chain.links[chain.links.size() > 1 ? 1 : 0], wait_ns});
  if (chain.links.size() == 2 && !chain.is_cycle()) return blame;
  holder.chains.emplace_back(chain.from_holder()).wait_ns = wait_ns;
  return blame;
}

Explanation explanation_by_snapshot(const Snapshot& snapshot, std::size_t entry, std::uint64_t wait_ns,
                                    std::uint64_t now) {
  Explanation explanation{.chain = snapshot.chain_from(entry, max_links_of_a_wait)};
  const Chain& chain = explanation.chain;
  explanation.until = now;
  if (chain.links.size() > 1) explanation.from = now - std::min(chain.links[1].off_cpu_ns.value_or(0), now);
  if (const NamedLock* lock = chain.links.front().awaited_lock())
    explanation.lock = blame_by_snapshot(*lock, chain, wait_ns);
  for (const Link& link : std::span(chain.links).subspan(1)) {
    if (link.task.one_of_threads != 0) continue;
    const std::uint64_t length = std::min(link.off_cpu_ns.value_or(widest_gap_ns), wait_ns);
    explanation.holders.push_back(
        {link.task,
         {{now - length, now, std::string(link.awaited_lock() ? "waiting" : name_of(link.state))}}});
  }
  return explanation;
}

/// A part of a wait that is to get an explanation, and the waits that share it.
struct SampledPart {
  lf_wait_total seen;
  std::vector<const lf_wait_total*> waits;
  bool is_explained = true;

  /// A holder that is named for it then held up that wait too.
  bool is_most_of(const lf_wait_total& other) const {
    return seen.end <= other.end && seen.end - seen.total >= other.end - other.total &&
           seen.total >= other.total / 10 * 9;
  }
};

std::vector<SampledPart> parts_to_explain(std::span<const lf_wait_total> waits, const Attributor& attributor,
                                          std::uint64_t started) {
  std::vector<SampledPart> singles;
  for (const lf_wait_total& wait : waits) {
    lf_wait_total& seen = singles.emplace_back(SampledPart{wait, {&wait}}).seen;
    seen.total =
        std::clamp<std::uint64_t>(wait.end - std::min<std::uint64_t>(started, wait.end), 1, wait.total);
    seen.unsampled = std::min(wait.unsampled, seen.total);
  }
  std::ranges::stable_sort(singles, {}, [](const SampledPart& part) { return part.seen.total; });

  std::map<LockId, std::vector<SampledPart>> by_lock;
  for (SampledPart& single : singles) {
    std::vector<SampledPart>& parts = by_lock[attributor.lock_of(single.seen)];
    const auto shared =
        std::ranges::find_if(parts, [&](const SampledPart& part) { return part.is_most_of(single.seen); });
    if (shared != parts.end()) {
      shared->waits.push_back(single.waits.front());
    } else if (parts.size() > explanations_for_a_lock) {
      parts.back().waits.push_back(single.waits.front());
    } else {
      single.is_explained = parts.size() < explanations_for_a_lock;
      // In a crowd, waits begin and end a little apart. Without its edges, a part fits into more of them.
      if (parts.size() >= few_parts) {
        const std::uint64_t edge = single.seen.total / 40;
        single.seen.end -= edge;
        single.seen.total -= 2 * edge;
        single.seen.unsampled = std::min(single.seen.unsampled, single.seen.total);
      }
      parts.push_back(std::move(single));
    }
  }
  std::vector<SampledPart> all;
  for (auto& [lock, parts] : by_lock) std::ranges::move(parts, std::back_inserter(all));
  std::ranges::stable_sort(all, std::greater{}, [](const SampledPart& part) { return part.seen.total; });
  return all;
}

Explanation explanation_of(const LongWait& wait, const lf_wait_total& seen, bool with_lanes,
                           const Attributor& attributor, KernelFacts& kernel, const Run& run) {
  LockBlame lock = describe(wait.lock, wait.account, kernel, run);
  Chain chain = main_chain_of(lock).value_or(Chain{{lock.link_of(lock.victims.front())}});
  lock.chains = {};  // A sum derives its own.
  return {std::move(lock),
          std::move(chain),
          seen.total,
          with_lanes
              ? lanes_of(attributor.holdings_of(attributor.lock_of(seen), seen.end - seen.total, seen.end),
                         kernel)
              : std::vector<Lane>{},
          seen.end - seen.total,
          seen.end};
}

ExplainedWait explained_by(const std::shared_ptr<const Explanation>& explanation, const lf_wait_total& wait,
                           KernelFacts& kernel, const Run& run) {
  Account own;
  own.add(wait);
  const Victim victim = victims_of(own, kernel, run).front();
  return {victim.task, victim.requests.front(), wait.end - wait.total, wait.end, explanation,
          false,       explanation->from,       explanation->until};
}

}  // namespace

Explanation Explanation::without_holders() const {
  Explanation unknown{.chain = {.links = {chain.links.front()}}};
  Link& victim = unknown.chain.links.front();
  victim.suspects.reset();
  if (!lock) return unknown;
  victim.wait_for(lock->lock, victim.reads);
  unknown.lock = LockBlame{.lock = lock->lock,
                           .slab_cache = lock->slab_cache,
                           .waited_in = lock->waited_in,
                           .wait_ns = 1,
                           .unknown_ns = 1};
  return unknown;
}

std::uint64_t ExplainedWait::explained_ns() const {
  if (sum) return sum->waited_ns;
  const std::uint64_t first = std::max(seen_from, began),
                      seen = std::max(std::min(seen_until, ended), first) - first;
  return std::min(length(), std::max(2 * seen, widest_gap_ns));
}

std::vector<ExplainedWait> explain_each(std::span<const lf_wait_total> waits, const Attributor& attributor,
                                        KernelFacts& kernel, const Run& run) {
  const std::vector<SampledPart> parts = parts_to_explain(waits, attributor, run.started);
  const auto seen = transformed(parts, &SampledPart::seen);
  const std::vector<LongWait> accounts = attributor.explain(seen);

  std::vector<ExplainedWait> explained;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Explanation found =
        explanation_of(accounts[i], seen[i], i < max_with_lanes, attributor, kernel, run);
    const auto explanation =
        std::make_shared<const Explanation>(parts[i].is_explained ? found : found.without_holders());
    for (const lf_wait_total* wait : parts[i].waits) {
      explained.push_back(explained_by(explanation, *wait, kernel, run));
    }
  }
  return explained;
}

std::vector<ExplainedWait> explain_sums(std::span<const lf_wait_total> sums, std::uint64_t begin,
                                        std::uint64_t end, const Attributor& attributor, KernelFacts& kernel,
                                        const Run& run) {
  constexpr std::size_t max_explained = 16;
  struct OfLock {
    std::vector<const lf_wait_total*> sums;
    std::uint64_t waited_ns = 0;
  };
  std::map<LockId, OfLock> by_lock;
  for (const lf_wait_total& sum : sums) {
    OfLock& lock = by_lock[attributor.lock_of(sum)];
    lock.sums.push_back(&sum);
    lock.waited_ns += sum.total;
  }
  std::vector<OfLock> locks = transformed(by_lock, [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(locks, std::greater{}, &OfLock::waited_ns);

  std::vector<ExplainedWait> explained;
  for (std::size_t i = 0; i < locks.size(); ++i) {
    lf_wait_total seen = *locks[i].sums.front();
    seen.end = end;
    seen.total = end - begin;
    seen.unsampled = 0;
    LongWait wait = i < max_explained ? attributor.explain({seen}).front() : attributor.without_holders(seen);
    // The lock has samples only for the time in which it had waiters.
    double sampled_ns = 0;
    for (const auto& [holder, share] : wait.account.sampled) sampled_ns += share.ns;
    const std::uint64_t least_ns = std::ranges::max(locks[i].sums, {}, &lf_wait_total::total)->total;
    wait.account.wait_ns = std::clamp<std::uint64_t>(
        sampled_ns, std::max<std::uint64_t>(std::min<std::uint64_t>(least_ns, seen.total), 1), seen.total);
    const auto explanation =
        std::make_shared<const Explanation>(explanation_of(wait, seen, i == 0, attributor, kernel, run));
    for (const lf_wait_total* sum : locks[i].sums) {
      ExplainedWait& added = explained.emplace_back(explained_by(explanation, *sum, kernel, run));
      std::tie(added.began, added.ended, added.is_over) = std::tuple(begin, end, true);
      added.sum = ExplainedWait::Sum{sum->count, sum->total, sum->longest};
    }
  }
  return explained;
}

std::vector<ExplainedWait> explain_each(const std::map<std::uint32_t, std::uint64_t>& began,
                                        const Snapshot& snapshot, std::uint64_t now) {
  std::vector<ExplainedWait> explained;
  std::map<std::string, std::shared_ptr<const Explanation>> alike;
  for (std::size_t entry = 0; entry < snapshot.entries.size(); ++entry) {
    const Link& link = snapshot.entries[entry].link;
    const auto since = began.find(link.task.tid);
    if (since == began.end() || link.state != State::sleeping || link.is_stopped) continue;
    // Such a task is there only since another waits for it.
    if (snapshot.entries[entry].is_in_ordinary_sleep && !link.awaited_lock() &&
        snapshot.entries[entry].next.empty())
      continue;
    const std::vector<std::size_t>& next = snapshot.entries[entry].next;
    const Address lock = link.awaited_lock() ? link.awaited_lock()->id.address : 0;
    auto& explanation = alike[formatted("{} {} {}{}", lock, next.empty() ? SIZE_MAX : next.front(),
                                        link.task.process_comm, link.key())];
    if (!explanation)
      explanation = std::make_shared<const Explanation>(
          explanation_by_snapshot(snapshot, entry, now - since->second, now));
    explained.push_back({link.task,
                         {link.operation.name, link.reads},
                         since->second,
                         now,
                         explanation,
                         false,
                         explanation->from,
                         now});
  }
  return explained;
}

}  // namespace lockfilter::stalls
