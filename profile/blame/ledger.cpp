#include "profile/blame/ledger.hpp"

#include <algorithm>
#include <utility>

namespace lockfilter::blame {
namespace {

// Together, under 100 MB.
constexpr std::size_t most_locks = 20'000, most_causes = 100'000, most_victims = 100'000,
                      most_stacks = 30'000;
constexpr std::size_t most_appearances = 20'000, longest_history = 200'000;

}  // namespace

Account& Ledger::account_for(const LockKey& lock) {
  if (accounts_.size() >= most_locks && !accounts_.contains(lock)) forget_least_locks();
  return accounts_[lock];
}

void Ledger::forget_least_locks() {
  std::vector<std::pair<double, LockKey>> ranking;
  for (const auto& [lock, account] : accounts_) {
    // The kernel may still be holding a lock's tally back.
    double weight = account.wait_ns;
    for (const auto& [cause, sampled] : account.sampled_ns) weight += sampled;
    ranking.emplace_back(weight, lock);
  }
  std::ranges::sort(ranking);
  ranking.resize(ranking.size() / 2);
  for (const auto& [weight, lock] : ranking) {
    const auto entry = accounts_.extract(lock);
    forgotten_ns_ += entry.mapped().wait_ns;
    cause_count_ -= entry.mapped().sampled_ns.size();
    victim_count_ -= entry.mapped().victims.size();
  }
}

void Ledger::add(const lf_tally& tally) {
  if (one_by_one_) {
    ended_.push_back(tally);
  } else {
    enter(names_.key_of(tally.lock), tally);
  }
}

void Ledger::enter(const LockKey& lock, const lf_tally& tally) {
  Account& account = account_for(lock);
  account.add(tally);
  if (account.caller == 0) account.caller = names_.caller_of(tally.lock);
  const TaskKey waiter = TaskKey::of(tally.waiter);
  const bool is_new = !account.victims.contains(waiter);
  if (is_new && victim_count_ >= most_victims) return;
  victim_count_ += is_new ? 1 : 0;
  account.victims[waiter] += tally.total;
}

void Ledger::add(const lf_sighting& sighting) {
  Charge charge{
      names_.key_of(sighting.lock), {sighting.state}, sighting.time - sighting.span, sighting.time, 1};
  charge.span = sighting.span;
  charge.waiting = charge.span * sighting.waiters;
  if (sighting.awaited.address != 0) charge.cause.awaited = names_.key_of(sighting.awaited);
  // On PREEMPT_RT, the owner of an rwsem's inner rt-mutex may be waiting for the readers.
  if (charge.cause.awaited == charge.lock) charge.cause = {};
  if (charge.cause.state >= LF_HANDOFF) return enter(charge);

  charge.cause.task = TaskKey::of(sighting.holder);
  Appearance& appearance = appearance_of(sighting.task, sighting.moment);
  const auto same = std::ranges::find_if(appearance.charges, [&](const Charge& other) {
    return other.lock == charge.lock && other.cause == charge.cause;
  });
  if (same == appearance.charges.end()) {
    appearance.charges.push_back(charge);
  } else {
    same->end = charge.end;
    same->samples += 1;
    same->span += charge.span;
    same->waiting += charge.waiting;
  }
  if (appearance.stack) enter(appearance);
}

void Ledger::add(const lf_stack& stack) {
  Appearance& appearance = appearance_of(stack.subject, stack.moment);
  appearance.stack = intern(stack);
  enter(appearance);
}

Ledger::Appearance& Ledger::appearance_of(std::uint64_t task, std::uint64_t moment) {
  if (appearances_.size() >= most_appearances)
    std::erase_if(appearances_, [](const auto& entry) { return entry.second.charges.empty(); });
  if (appearances_.size() >= most_appearances) give_up_on_stacks();
  Appearance& appearance = appearances_[task];
  if (appearance.moment != moment) {
    enter(appearance);
    appearance = {moment};
  }
  return appearance;
}

const Stack* Ledger::intern(const lf_stack& stack) {
  Stack frames(stack.frames, stack.frames + std::min<std::size_t>(stack.depth, LF_BLAME_FRAMES));
  Stack starts;
  for (const Address frame : frames) starts.push_back(functions_.start_of(frame));
  if (stacks_.size() < most_stacks || stacks_.contains(starts))
    return &stacks_.try_emplace(std::move(starts), std::move(frames)).first->second;
  ++forgotten_samples_;
  return nullptr;
}

void Ledger::give_up_on_stacks() {
  for (auto& [task, appearance] : appearances_) enter(appearance);
  appearances_.clear();
}

void Ledger::enter(Appearance& appearance) {
  for (Charge& charge : appearance.charges) {
    charge.cause.stack = appearance.stack;
    enter(charge);
  }
  appearance.charges.clear();
}

void Ledger::enter(const Charge& charge) {
  if (!one_by_one_) {
    Account& account = account_for(charge.lock);
    account.samples += charge.samples;
    return credit(account, charge.cause, charge.waiting);
  }
  history_.push_back({charge, std::max(charge.end, history_.empty() ? 0 : history_.back().entered)});
  if (history_.size() <= longest_history) return;
  history_start_ = history_.front().entered;
  history_.pop_front();
}

void Ledger::credit(Account& account, const Cause& cause, double nanoseconds) {
  const bool fits = cause_count_ < most_causes || account.sampled_ns.contains(cause);
  const auto [entry, is_new] = account.sampled_ns.try_emplace(fits ? cause : Cause{});
  entry->second += nanoseconds;
  cause_count_ += is_new ? 1 : 0;
  forgotten_samples_ += fits ? 0 : 1;
}

bool Ledger::wants_stacks() const {
  return !ended_.empty() &&
         std::ranges::any_of(appearances_, [](const auto& entry) { return !entry.second.charges.empty(); });
}

Account Ledger::explain(const LockKey& lock, const lf_tally& wait) const {
  Account account{.victims = {{TaskKey::of(wait.waiter), wait.total}}, .caller = names_.caller_of(wait.lock)};
  account.add(wait);
  const std::uint64_t end = wait.end;
  const std::uint64_t begin = std::clamp<std::uint64_t>(history_start_, end - wait.total, end);
  account.unsampled_ns += wait.total - (end - begin);

  const auto weigh = [&](const Charge& charge) {
    if (charge.lock != lock || charge.end <= begin || charge.begin >= end) return;
    // A single sighting is of an instant, though it stands for more.
    if (charge.samples == 1 && charge.end > end) return;
    const double overlap = std::min(charge.end, end) - std::max(charge.begin, begin);
    const double part = overlap / std::max<std::uint64_t>(charge.end - charge.begin, 1);
    account.sampled_ns[charge.cause] += charge.span * part;
    account.samples += std::max<std::uint64_t>(charge.samples * part, 1);
  };
  for (auto past = history_.rbegin(); past != history_.rend() && past->entered > begin; ++past)
    weigh(past->charge);
  for (const auto& [task, appearance] : appearances_) std::ranges::for_each(appearance.charges, weigh);
  return account;
}

std::vector<Ledger::LongWait> Ledger::settle_long_waits() {
  std::vector<LongWait> waits;
  std::ranges::sort(ended_, {}, &lf_tally::end);
  for (lf_tally& tally : std::exchange(ended_, {})) {
    const LockKey lock = names_.key_of(tally.lock);
    const Account& own = waits.emplace_back(LongWait{lock, tally.end, explain(lock, tally)}).account;
    tally.unsampled = 0;  // It is credited to an unknown holder.
    enter(lock, tally);
    Account& total = account_for(lock);
    total.samples += own.samples;
    for (const auto& [cause, share] : own.divide()) credit(total, cause, share);
  }
  return waits;
}

}  // namespace lockfilter::blame
