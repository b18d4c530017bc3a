// Adds explained waits up, to one report.
#include <algorithm>

#include "stalls/attribution/explained_waits.hpp"
#include "stalls/model/root.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_summed_locks = 20, max_summed_holders = 100, max_summed_victims = 100;

class LockSum {
 public:
  void add(const ExplainedWait& wait, const LockBlame& seen) {
    if (victims_.empty() || !sum_.lock.object) sum_.lock = seen.lock;
    sum_.waits += wait.as_sum().count;
    if (!seen.waited_in.empty())
      std::tie(sum_.slab_cache, sum_.waited_in) = std::tie(seen.slab_cache, seen.waited_in);
    if (seen.suspects) sum_.suspects = seen.suspects;
    sum_.unfinished_waits += wait.is_over ? 0 : 1;
    sum_.wait_ns += wait.length();
    sum_.longest_ns = std::max(sum_.longest_ns, wait.as_sum().longest_ns);
    explained_ns_[&seen] += wait.explained_ns();

    Victim& victim = victims_.try_emplace(wait.victim.identity(), Victim{wait.victim}).first->second;
    victim.wait_ns += wait.length();
    auto request = std::ranges::find_if(victim.requests, [&](const Request& each) {
      return each.operation == wait.request.operation && each.reads == wait.request.reads;
    });
    if (request == victim.requests.end())
      request = victim.requests.insert(request, {wait.request.operation, wait.request.reads});
    request->wait_ns += wait.length();
  }

  LockBlame finish() {
    for (const auto& [seen, wait_ns] : explained_ns_) add_holders_of(*seen, 1.0 * wait_ns / seen->wait_ns);
    for (auto& [key, holder] : holders_) sum_.holders.push_back(std::move(holder));
    for (auto& [tid, victim] : victims_) {
      std::ranges::stable_sort(victim.requests, std::greater{}, &Request::wait_ns);
      sum_.victims.push_back(std::move(victim));
    }
    keep_heaviest(sum_.holders, max_summed_holders, &Holder::blamed_ns);
    keep_heaviest(sum_.victims, max_summed_victims, &Victim::wait_ns);
    sum_.unknown_ns = sum_.wait_ns - sum_.handoff_ns;
    for (const Holder& holder : sum_.holders) sum_.unknown_ns -= std::min(holder.blamed_ns, sum_.unknown_ns);
    sum_.derive_chains();
    return std::move(sum_);
  }

  template <class Value, class Weight>
  static void keep_heaviest(std::vector<Value>& values, std::size_t most, Weight weight) {
    std::ranges::stable_sort(values, std::greater{}, weight);
    values.resize(std::min(values.size(), most));
  }

 private:
  void add_holders_of(const LockBlame& seen, double scale) {
    const auto scaled = [scale](std::uint64_t ns) { return static_cast<std::uint64_t>(ns * scale); };
    sum_.samples += seen.samples;
    sum_.handoff_ns += scaled(seen.handoff_ns);
    for (const auto& [cause, wait_ns] : seen.without_holder_ns)
      sum_.without_holder_ns[cause] += scaled(wait_ns);
    for (const Holder& part : seen.holders) {
      Holder& holder =
          holders_.try_emplace(part.row_key(), Holder{static_cast<const Link&>(part)}).first->second;
      holder.blamed_ns += scaled(part.blamed_ns);
      holder.handoff_ns += scaled(part.handoff_ns);
      for (const Chain& chain : part.chains)
        holder.chains.emplace_back(chain).wait_ns = scaled(chain.wait_ns);
    }
  }

  LockBlame sum_;
  std::map<const LockBlame*, std::uint64_t> explained_ns_;
  std::map<std::string, Holder> holders_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, Victim> victims_;
};

}  // namespace

Report report_of(const std::vector<const ExplainedWait*>& waits) {
  Report findings;
  std::map<decltype(NamedLock().identity()), LockSum> locks;
  std::map<std::string, Chain> others;
  for (const ExplainedWait* wait : waits) {
    const Explanation& explanation = *wait->explanation;
    if (explanation.lock) {
      locks[explanation.lock->lock.identity()].add(*wait, *explanation.lock);
      findings.wait_ns += wait->length();
      continue;
    }
    const Task* holder = explanation.chain.holder();
    const auto [chain, is_new] =
        others.try_emplace(formatted("{}{}{}{}{}{}", wait->victim.process_comm, '\0', wait->request.operation,
                                     '\0', holder ? holder->started : 0, root_key(explanation.chain)),
                           explanation.chain);
    if (is_new) chain->second.links.front().task = wait->victim;
    chain->second.victims += is_new ? 0 : 1;
    chain->second.wait_ns += wait->length();
  }
  findings.lock_count = locks.size();
  for (auto& [identity, sum] : locks) findings.locks.push_back(sum.finish());
  LockSum::keep_heaviest(findings.locks, max_summed_locks, &LockBlame::wait_ns);
  for (auto& [key, chain] : others) findings.stuck.push_back(Stuck::behind(std::move(chain)));
  LockSum::keep_heaviest(findings.stuck, max_summed_locks,
                         [](const Stuck& root) { return root.chain.wait_ns; });
  return findings;
}

}  // namespace lockfilter::stalls
