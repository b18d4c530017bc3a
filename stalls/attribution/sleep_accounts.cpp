#include "stalls/attribution/sleep_accounts.hpp"

#include <algorithm>
#include <cmath>

#include "stalls/attribution/holders.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_entries = 30'000, max_holders = 100'000, max_tries = 2000, instants_in_a_sleep = 64;

RuntimeWaits waits_for(const NamedLock& lock, lf_wait_total total, Account account, bool is_open) {
  account.add(total);
  account.description.object = lock.object;
  account.unfinished_waits = is_open ? 1 : 0;
  return {{lock.id, total.end, std::move(account)}, total};
}

/// The part of an account in which the task at the other end was seen not to be idle.
double busy_share(const Account& account) {
  double all = 0, busy = 0;
  for (const auto& [holder, share] : account.sampled) {
    all += share.ns;
    const bool is_idle = holder.kind && holder.kind->cause == Cause::idle;
    if (holder.state < LF_HANDOFF && holder.task.one_of_threads == 0 && !is_idle) busy += share.ns;
  }
  return all > 0 ? busy / all : 0;
}

/// A sleep that is for no lock has no release, only a waker.
void add_as_wakers(Account& sum, const Account& part, double scale) {
  for (const auto& [holder, share] : part.sampled)
    sum.add(holder, {share.ns * scale, share.evidence == LF_BY_RELEASE ? LF_BY_WAKE : share.evidence});
}

}  // namespace

void SleepAccounts::add(const Wakers::Interval& sleep) {
  if (!sleep.holding.kind) return;
  std::vector<Wakers::Interval>& tries = tries_[sleep.holding.task];
  if (!tries.empty() && (tries.back().wait != sleep.wait || tries.size() >= max_tries))
    enter(std::exchange(tries, {}));
  tries.push_back(sleep);
  if (sleep.holding.kind->is_retried() && sleep.wait->ending != Ending::task) return;
  enter(tries);
  tries_.erase(sleep.holding.task);
}

void SleepAccounts::finish() {
  for (const auto& [task, tries] : std::exchange(tries_, {})) enter(tries);
}

bool SleepAccounts::awaits_polled_lock(std::uint64_t since) const {
  return std::ranges::any_of(tries_, [&](const auto& entry) {
    const Wakers::Interval& latest = entry.second.back();
    return latest.returned >= since && latest.holding.kind->is(UserWait::Meaning::polled_lock);
  });
}

bool SleepAccounts::has_doubtful_lock() const {
  return std::ranges::any_of(entries_, [this](const auto& entry) {
    const Key& key = entry.first;
    return key.kind->may_be_java_lock() && key.stack_pointer != 0 &&
           !wakers_.is_lock_at(key.task, key.stack_pointer).has_value();
  });
}

void SleepAccounts::enter(std::span<const Wakers::Interval> tries) {
  const Wakers::Interval& last = tries.back();
  const Wakers::Wait& wait = *last.wait;
  const Key key{last.holding.task,     last.stack_pointer, last.holding.stack,
                wakers_.kind_of(last), wait.ending,        wait.is_open};
  Entry found{.total = {.end = wait.end, .waiter = last.id}};
  if (last.holding.stack) found.total.operation = last.holding.stack->activity;
  for (const Wakers::Interval& sleep : tries) {
    // A sleep that is shorter than the time between two instants stands for all of that time, if it spans
    // one.
    const std::uint64_t length = sleep.woken - sleep.left, period = std::uint64_t{1} << sleep.instant_bits;
    const bool is_exact = length >= period || wait.is_open;
    if (!is_exact && sleep.left / period == sleep.woken / period) continue;
    const std::uint64_t weight = is_exact ? length : period;
    found.total.total += weight;
    found.sampled_ns += is_exact ? 0 : weight;
    std::vector<std::uint64_t> instants = wakers_.instants(sleep.left, sleep.woken, instants_in_a_sleep);
    if (instants.empty()) instants = {sleep.woken};
    if (!(key.kind->is_followed || options_.has_no_idle) || holder_count_ >= max_holders) continue;
    for (const std::uint64_t instant : instants) {
      const Wakers::Links links = wakers_.behind(sleep, instant);
      const double ns = 1.0 * weight / instants.size();
      links.empty() ? found.account.add(HoldingChain{}, {ns})
                    : found.account.add({links.front().first, {links.begin() + 1, links.end()}},
                                        {ns, links.front().second});
    }
    found.account.samples += instants.size();
  }
  if (found.total.total == 0 || (entries_.size() >= max_entries && !entries_.contains(key))) return;
  found.total.longest = wait.end - wait.begin;
  found.total.count =
      std::max<std::uint64_t>(found.total.total / std::max<std::uint64_t>(found.total.longest, 1000), 1);

  Entry& entry =
      entries_.try_emplace(key, Entry{{.waiter = last.id, .operation = found.total.operation}}).first->second;
  entry.total.count += found.total.count;
  entry.total.total += found.total.total;
  entry.total.longest = std::max(entry.total.longest, found.total.longest);
  entry.sampled_ns += found.sampled_ns;
  entry.account.samples += found.account.samples;
  holder_count_ -= entry.account.sampled.size();
  for (const auto& [holder, share] : found.account.sampled) entry.account.add(holder, share);
  holder_count_ += entry.account.sampled.size();

  if (options_.over == 0 || found.total.longest < options_.over || !is_for_lock(entries_.find(key))) return;
  found.total.count = 1;
  found.total.total = found.total.longest;
  long_waits_.push_back(waits_for(*key.kind->lock(), found.total, std::move(found.account), wait.is_open));
}

Idleness SleepAccounts::idleness_where_ended(const Key& key, const Entry& entry) const {
  const SleepKind& kind = *key.kind;
  if (kind.idleness == Idleness::idle) return kind.idleness;
  const bool is_deeper =
      key.ending == Ending::task && kind.is_followed && wakers_.is_deeper(key.task, key.stack_pointer);
  // Python's calls do not deepen the stack, and Java's pools idle far down, so there depth proves nothing.
  if (kind.is(UserWait::Meaning::lock_or_idle)) {
    const std::optional<bool> is_lock = wakers_.is_lock_at(key.task, key.stack_pointer);
    return is_lock == true ? Idleness::stalled : is_deeper && !is_lock ? Idleness::unknown : kind.idleness;
  }
  if (kind.idleness != Idleness::stalled) return is_deeper ? Idleness::stalled : kind.idleness;
  // A subscriber reads as a client does, and a main thread may await its end in a future.
  const bool needs_busy_peer = kind.may_await_news && (key.ending == Ending::task || key.is_open);
  return needs_busy_peer && busy_share(entry.account) < 0.5 ? Idleness::unknown : kind.idleness;
}

Idleness SleepAccounts::idleness_of(Entries::const_iterator entry) const {
  const Key& key = entry->first;
  const Idleness own = options_.has_no_idle ? Idleness::stalled : idleness_where_ended(key, entry->second);
  if (own == Idleness::stalled || own == Idleness::idle || key.ending == Ending::task) return own;
  // One that no task has ended is like those in the same place that tasks have.
  bool has_stall = false, has_other = false;
  for (auto other = entries_.lower_bound({key.task, key.stack_pointer});
       other != entries_.end() && other->first.task == key.task &&
       other->first.stack_pointer == key.stack_pointer;
       ++other) {
    if (other->first.ending == Ending::task)
      (idleness_where_ended(other->first, other->second) == Idleness::stalled ? has_stall : has_other) = true;
  }
  if (has_stall && !has_other && (key.is_open || key.kind->lock())) return Idleness::stalled;
  const bool may_be_stall = key.is_open && !has_other && wakers_.is_deeper(key.task, key.stack_pointer) &&
                            !wakers_.is_lock_at(key.task, key.stack_pointer);
  return may_be_stall ? Idleness::unknown : own;
}

bool SleepAccounts::is_for_lock(Entries::const_iterator entry) const {
  return entry->first.kind->lock() && idleness_of(entry) == Idleness::stalled;
}

std::vector<RuntimeWaits> SleepAccounts::waits_for_locks() const {
  std::vector<RuntimeWaits> waits;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const auto& [key, found] = *entry;
    if (is_for_lock(entry))
      waits.push_back(waits_for(*key.kind->lock(), found.total, found.account, key.is_open));
  }
  return waits;
}

std::vector<Sleep> SleepAccounts::sleeps(std::uint64_t other_ns, KernelFacts& kernel, const Run& run) const {
  std::vector<Entries::const_iterator> listed;
  double exact = 0, sampled = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (is_for_lock(entry)) continue;
    listed.push_back(entry);
    sampled += entry->second.sampled_ns;
    exact += entry->second.total.total - entry->second.sampled_ns;
  }
  // As for locks, samples that fall short by chance are scaled up, at most twofold.
  const double exact_scale = exact > other_ns ? other_ns / exact : 1,
               sampled_scale = sampled > 0 ? std::clamp((other_ns - exact) / sampled, 0.0, 2.0) : 0;

  std::map<std::string, std::pair<Sleep, Account>> distinct;
  std::set<const Sleep*> still_blocked;  // The last snapshot has their chains.
  std::uint64_t left = other_ns;
  for (const Entries::const_iterator entry : listed) {
    const auto& [key, found] = *entry;
    const auto ns = std::min<std::uint64_t>(
        std::ceil((found.total.total - found.sampled_ns) * exact_scale + found.sampled_ns * sampled_scale),
        left);
    if (ns == 0) continue;
    left -= ns;
    Sleep sleep{{explain(State::sleeping, key.stack, kernel), describe(key.task, kernel, run.started),
                 State::sleeping}};
    (key.kind->lock() ? key.kind->as_condition() : *key.kind).describe(sleep);
    if (const Idleness idleness = idleness_of(entry); idleness != Idleness::unknown)
      sleep.is_idle = idleness != Idleness::stalled;
    sleep.ending = key.ending;
    auto& [sum, account] = distinct.try_emplace(sleep.row_key(), sleep, Account{}).first->second;
    if (key.is_open && key.kind->is_blocked) still_blocked.insert(&sum);
    sum.ns = account.wait_ns += ns;
    sum.longest_ns = std::max<std::uint64_t>(sum.longest_ns, found.total.longest);
    add_as_wakers(account, found.account, 1.0 * ns / found.total.total);
  }

  std::vector<Sleep> sleeps;
  for (auto& [key, each] : distinct) {
    auto& [sleep, account] = each;
    LockBlame blame;
    if (!account.sampled.empty())
      add_holders(blame, account.divide(), kernel, run,
                  sleep.cause == Cause::journal ? sleep.cause_object : "");
    if (run.usage) run.usage->name_users(sleep, kernel);
    sleep.wakers = std::move(blame.holders);
    if (!still_blocked.contains(&sleep)) sleep.derive_chains();
    sleeps.push_back(std::move(sleep));
  }
  if (left > 0) sleeps.emplace_back().ns = left;
  std::ranges::stable_sort(sleeps, std::greater{}, &Sleep::ns);
  return sleeps;
}

}  // namespace lockfilter::stalls
