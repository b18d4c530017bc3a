#include "stalls/attribution/account.hpp"

#include <algorithm>
#include <cmath>

#include "base/vectors.hpp"

namespace lockfilter::stalls {
namespace {

/// Picks the lighter half of some weights, as they are shown to it once more.
class LighterHalf {
 public:
  explicit LighterHalf(std::vector<double> weights) {
    const auto middle = weights.begin() + weights.size() / 2;
    if (middle == weights.end()) return;
    std::ranges::nth_element(weights, middle);
    median_ = *middle;
    ties_ = std::count(weights.begin(), middle + 1, median_);
  }

  bool has(double weight) { return weight < median_ || (weight == median_ && ties_-- > 0); }

 private:
  double median_ = 0;
  std::ptrdiff_t ties_ = 0;
};

/// The kernel may still be holding a lock's total back, so its samples count too.
double weight_of(const Account& account) {
  double weight = account.wait_ns;
  for (const auto& [holder, share] : account.sampled) weight += share.ns;
  return weight;
}

}  // namespace

Weight Weight::of(const lf_lock_sample& sample) {
  const double span = sample.span;
  return {sample.time - sample.span, sample.time, 1, span, span * sample.waiters};
}

Weight& Weight::operator+=(const Weight& other) {
  return *this = {std::min(begin, other.begin), std::max(end, other.end), samples + other.samples,
                  span + other.span, waiting + other.waiting};
}

void Account::add(const lf_wait_total& waits_of_one_task) {
  is_spinning_lock = LF_IS(waits_of_one_task.lock.lock_class, LF_CPU_CLASSES);
  waits += waits_of_one_task.count;
  wait_ns += waits_of_one_task.total;
  unsampled_ns += waits_of_one_task.unsampled;
  longest_ns = std::max<std::uint64_t>(longest_ns, waits_of_one_task.longest);
  const lf_activity& operation = waits_of_one_task.operation;
  victims[{TaskId::of(waits_of_one_task.waiter), operation.flags, operation.syscall,
           waits_of_one_task.reads != 0}] += waits_of_one_task.total;
}

void Account::add(const HoldingChain& holder, Share share) {
  const auto [entry, is_new] = sampled.try_emplace(holder, share);
  if (!is_new)
    entry->second = {entry->second.ns + share.ns, std::min(entry->second.evidence, share.evidence)};
}

std::map<HoldingChain, Share> Account::divide() const {
  double all = 0;
  bool has_releases = false;
  for (const auto& [holder, share] : sampled) {
    all += share.ns;
    has_releases |= share.evidence == LF_BY_RELEASE;
  }
  // Samples fall short by chance, and are scaled up. But a timer's of a spinning lock fall short for a
  // reason, since it never sees a holder that has interrupts off.
  const double largest_scale = is_spinning_lock && !has_releases ? 1 : 2;
  const std::uint64_t explicable = wait_ns - std::min(unsampled_ns, wait_ns);
  const double scale = all > 0 ? std::min(explicable / all, largest_scale) : 0;

  std::map<HoldingChain, Share> shares;
  double running_total = 0;
  std::uint64_t given = 0;
  for (const auto& [holder, share] : sampled) {
    running_total += share.ns;
    const auto total = std::min<std::uint64_t>(std::llround(running_total * scale), explicable);
    if (total > given) shares[holder] = {static_cast<double>(total - given), share.evidence};
    given = total;
  }
  if (given < wait_ns) shares[HoldingChain{}].ns += wait_ns - given;
  return shares;
}

Account& Accounts::account_for(LockId lock) {
  if (accounts_.size() >= limits_.locks && !accounts_.contains(lock)) forget_least_locks();
  return accounts_[lock];
}

void Accounts::add_waits(LockId lock, const Locks::Description& description, const lf_wait_total& waits,
                         bool is_unfinished) {
  if (description.is_idle()) {
    idle_ns += waits.total;
    return;
  }
  if (victim_count_ >= limits_.victims) forget_least_victims();
  Account& account = account_for(lock);
  if (account.description.caller == 0 || description.object) account.description = description;
  account.unfinished_waits += is_unfinished ? 1 : 0;
  victim_count_ -= account.victims.size();
  account.add(waits);
  victim_count_ += account.victims.size();
}

void Accounts::add_holder(LockId lock, const HoldingChain& holder, Share share, std::uint64_t samples) {
  if (holder_count_ >= limits_.holders) forget_least_holders();
  Account& account = account_for(lock);
  account.samples += samples;
  holder_count_ -= account.sampled.size();
  account.add(holder, share);
  holder_count_ += account.sampled.size();
}

void Accounts::forget_least_locks() {
  LighterHalf lighter(
      transformed<double>(accounts_, [&](const auto& entry) { return weight_of(entry.second); }));
  std::erase_if(accounts_, [&](const auto& entry) {
    const Account& account = entry.second;
    if (!lighter.has(weight_of(account))) return false;
    forgotten_ns_ += account.wait_ns;
    holder_count_ -= account.sampled.size();
    victim_count_ -= account.victims.size();
    return true;
  });
}

void Accounts::forget_least_holders() {
  std::vector<double> weights;
  for (const auto& [lock, account] : accounts_) {
    for (const auto& [holder, share] : account.sampled) {
      if (holder.state < LF_HANDOFF) weights.push_back(share.ns);
    }
  }
  LighterHalf lighter(std::move(weights));
  holder_count_ = 0;
  for (auto& [lock, account] : accounts_) {
    double unknown = 0;
    forgotten_holders_ += std::erase_if(account.sampled, [&](const auto& entry) {
      const bool goes = entry.first.state < LF_HANDOFF && lighter.has(entry.second.ns);
      unknown += goes ? entry.second.ns : 0;
      return goes;
    });
    if (unknown > 0) account.add(HoldingChain{}, {unknown});
    holder_count_ += account.sampled.size();
  }
}

void Accounts::forget_least_victims() {
  std::vector<double> weights;
  for (const auto& [lock, account] : accounts_) {
    for (const auto& [task, wait_ns] : account.victims) weights.push_back(wait_ns);
  }
  LighterHalf lighter(std::move(weights));
  for (auto& [lock, account] : accounts_)
    victim_count_ -=
        std::erase_if(account.victims, [&](const auto& entry) { return lighter.has(entry.second); });
}

}  // namespace lockfilter::stalls
