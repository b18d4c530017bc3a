#include "waits/explained_waits.hpp"

#include <algorithm>

#include "waits/ledger.hpp"
#include "waits/trees.hpp"

namespace lockfilter::waits {
namespace {

constexpr std::size_t explanations_for_a_lock = 4, most_links_of_a_wait = 16;
/// Samples leave gaps, as timers are late.
constexpr std::uint64_t widest_gap_ns = 3'000'000;

std::vector<Lane> lanes_of(const std::vector<Charge>& holdings, KernelFacts& kernel) {
  std::vector<Lane> lanes;
  for (const Charge& charge : holdings) {
    const Culprit& holder = charge.culprit;
    auto lane = std::ranges::find(lanes, holder.task.tid, [](const Lane& each) { return each.task.tid; });
    if (lane == lanes.end()) lane = lanes.insert(lanes.end(), {describe(holder.task, kernel)});
    const auto state = static_cast<State>(holder.state);
    const bool waits = holder.awaited && (state == State::sleeping || state == State::running);
    lane->stretches.push_back({charge.weight.begin, charge.weight.end, waits ? "waiting" : name_of(state)});
  }
  for (Lane& lane : lanes) lane.stretches = joined(std::move(lane.stretches));
  return lanes;
}

Chain chain_without_holder(const LockBlame& lock) {
  const Victim& victim = lock.victims.front();
  Link link{.task = victim.task, .state = State::sleeping, .suspects = lock.suspects};
  link.operation.name = victim.requests.front().operation;
  link.wait_for(lock.lock, victim.requests.front().reads);
  return {.links = {link}};
}

/// As if all of it had been as the look has found it.
LockBlame blame_by_look(const NamedLock& lock, const Chain& chain, std::uint64_t wait_ns) {
  LockBlame blame{.lock = lock, .wait_ns = wait_ns, .suspects = chain.links.front().suspects};
  if (chain.links.size() == 1 || (blame.suspects && !blame.suspects->fit_the_count())) {
    blame.unknown_ns = wait_ns;
    return blame;
  }
  Holder& holder = blame.holders.emplace_back(Holder{chain.links[1], wait_ns});
  if (chain.links.size() == 2 && !chain.is_cycle()) return blame;
  Chain& rest = holder.chains.emplace_back(chain);
  rest.links.erase(rest.links.begin());
  if (chain.cycle_length == chain.links.size()) rest.links.push_back(chain.links.front());
  rest.wait_ns = wait_ns;
  return blame;
}

Explanation explanation_by_look(const Look& look, std::size_t entry, std::uint64_t wait_ns,
                                std::uint64_t now) {
  Explanation explanation{.chain = look.chain_from(entry, most_links_of_a_wait)};
  const Chain& chain = explanation.chain;
  if (const auto& waits_for = chain.links.front().waits_for; waits_for && waits_for->lock)
    explanation.lock = blame_by_look(*waits_for->lock, chain, wait_ns);
  for (const Link& link : std::span(chain.links).subspan(1)) {
    const std::uint64_t length = std::min(link.off_cpu_ns.value_or(widest_gap_ns), wait_ns);
    const bool waits = link.waits_for && link.waits_for->lock;
    explanation.holders.push_back(
        {link.task, {{now - length, now, waits ? "waiting" : name_of(link.state)}}});
  }
  return explanation;
}

}  // namespace

std::vector<Stretch> joined(std::vector<Stretch> stretches) {
  std::ranges::stable_sort(stretches, {}, &Stretch::begin);
  std::vector<Stretch> result;
  for (Stretch next : stretches) {
    if (!result.empty()) {
      Stretch& last = result.back();
      if (last.state == next.state && next.begin <= last.end + widest_gap_ns)
        last.end = std::max(last.end, next.end);
      next.begin = std::max(next.begin, last.end);
    }
    if (next.begin < next.end) result.push_back(next);
  }
  return result;
}

std::vector<ExplainedWait> explain_each(std::span<const lf_wait_total> waits, const Ledger& ledger,
                                        KernelFacts& kernel, const Run& run) {
  std::vector<lf_wait_total> longest_first(waits.begin(), waits.end());
  std::ranges::stable_sort(longest_first, std::greater{}, &lf_wait_total::total);
  std::map<Address, std::vector<std::shared_ptr<const Explanation>>> by_lock;
  std::vector<lf_wait_total> chosen;
  for (lf_wait_total wait : longest_first) {
    auto& explanations = by_lock[wait.lock.address];
    if (explanations.size() == explanations_for_a_lock) continue;
    explanations.emplace_back();
    wait.total = std::clamp<std::uint64_t>(wait.end - run.started, 1, wait.total);
    wait.unsampled = std::min(wait.unsampled, wait.total);
    chosen.push_back(wait);
  }

  by_lock.clear();
  const std::vector<LongWait> accounts = ledger.explain(chosen);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    constexpr std::size_t most_with_lanes = 16;
    const LockBlame lock = describe(accounts[i].lock, accounts[i].account, kernel, run);
    by_lock[lock.lock.id.address].push_back(std::make_shared<const Explanation>(Explanation{
        lock, main_chain_of(lock).value_or(chain_without_holder(lock)), chosen[i].total,
        i < most_with_lanes ? lanes_of(ledger.holdings_during(chosen[i]), kernel) : std::vector<Lane>{}}));
  }

  std::vector<ExplainedWait> explained;
  std::map<Address, std::size_t> counts;
  for (const lf_wait_total& wait : longest_first) {
    const auto& explanations = by_lock.at(wait.lock.address);
    Account own;
    own.add(wait);
    const Victim victim = victims_of(own, kernel, run).front();
    explained.push_back({victim.task, victim.requests.front(), wait.end - wait.total, wait.end,
                         explanations[std::min(counts[wait.lock.address]++, explanations.size() - 1)]});
  }
  return explained;
}

std::vector<ExplainedWait> explain_each(const std::map<std::uint32_t, std::uint64_t>& began, const Look& look,
                                        std::uint64_t now) {
  std::vector<ExplainedWait> explained;
  std::map<std::string, std::shared_ptr<const Explanation>> alike;
  for (std::size_t entry = 0; entry < look.entries.size(); ++entry) {
    const Link& link = look.entries[entry].link;
    const auto since = began.find(link.task.tid);
    if (since == began.end() || link.state != State::sleeping || link.is_stopped) continue;
    const std::vector<std::size_t>& next = look.entries[entry].next;
    const Address lock = link.waits_for && link.waits_for->lock ? link.waits_for->lock->id.address : 0;
    auto& explanation = alike[concat(lock, " ", next.empty() ? SIZE_MAX : next.front(), " ",
                                     link.task.process_comm, link.key())];
    if (!explanation)
      explanation =
          std::make_shared<const Explanation>(explanation_by_look(look, entry, now - since->second, now));
    explained.push_back({link.task, {link.operation.name, link.reads}, since->second, now, explanation});
  }
  return explained;
}

}  // namespace lockfilter::waits
