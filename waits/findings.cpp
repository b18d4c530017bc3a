#include "waits/findings.hpp"

#include <algorithm>

#include "kallsyms/lock_classes.hpp"
#include "waits/holders.hpp"

namespace lockfilter::waits {
namespace {

constexpr std::array kinds_of_loss{&Losses::untimed_waits, &Losses::unsampled_waits,
                                   &Losses::lost_wait_ns,  &Losses::lost_samples,
                                   &Losses::missed_hooks,  &Losses::unclocked_switches};

std::string operation_of(const Waiter& waiter, const Account& account) {
  // Outside a system call, a user's task sleeps only in a fault. It can spin in an interrupt too.
  if (waiter.activity_flags == LF_ACTIVITY_IS_KNOWN && !account.is_spinning_lock) return "fault";
  return report::operation_of({waiter.activity_flags, waiter.syscall}, {}).name;
}

/// The one that waited most, of those that are not links of the chain at other times.
Link victim_of(const LockBlame& lock, const Chain& chain) {
  auto victim = std::ranges::find_if(lock.victims, [&](const Victim& each) {
    return std::ranges::none_of(chain.links, [&](const Link& link) { return link.task.is(each.task); });
  });
  if (victim == lock.victims.end()) victim = lock.victims.begin();
  Link link{.task = victim->task, .state = State::sleeping};
  link.operation.name = victim->requests.front().operation;
  link.wait_for(lock.lock, victim->requests.front().reads);
  link.suspects = lock.suspects;
  return link;
}

}  // namespace

std::string Holder::row_key() const {
  return concat(task.tid, ' ', task.started, ' ', task.comm, '\0', task.cgroup_id, name_of(state),
                name_of(evidence), waits_for && waits_for->lock ? waits_for->lock->text() : "", '\0', key());
}

Losses& Losses::operator+=(const Losses& more) {
  for (const auto count : kinds_of_loss) this->*count += more.*count;
  return *this;
}

Losses Losses::operator-(const Losses& earlier) const {
  Losses since = *this;
  for (const auto count : kinds_of_loss) since.*count -= earlier.*count;
  return since;
}

std::vector<Victim> victims_of(const Account& account, KernelFacts& kernel, const Run& run) {
  std::vector<Victim> victims;
  const TaskId* previous = nullptr;
  for (const auto& [waiter, wait_ns] : account.victims) {
    if (!previous || *previous != waiter.task)
      victims.push_back({describe(waiter.task, kernel, run.started)});
    previous = &waiter.task;
    victims.back().wait_ns += wait_ns;
    victims.back().requests.push_back({operation_of(waiter, account), waiter.reads, wait_ns});
  }
  for (Victim& victim : victims) std::ranges::stable_sort(victim.requests, std::greater{}, &Request::wait_ns);
  std::ranges::stable_sort(victims, std::greater{}, &Victim::wait_ns);
  return victims;
}

std::vector<Chain> chains_of(const LockBlame& lock) {
  if (lock.victims.empty()) return {};
  if (const Link victim = victim_of(lock, {});
      victim.cause == Cause::frozen &&
      (lock.holders.empty() || lock.holders.front().evidence == LF_BY_RELEASE))
    return {{.links = {victim}, .wait_ns = lock.wait_ns, .victims = lock.victims.size()}};

  std::map<std::string, Chain> distinct;
  const auto add = [&](const Chain& chain) {
    std::string key = concat(chain.cycle_length, ' ');
    for (const Link& link : chain.links) {
      key += concat(link.task.tid, ' ', link.task.started, name_of(link.evidence), link.operation.name,
                    name_of(link.cause), link.cause_object, '\0');
    }
    if (const auto [same, is_new] = distinct.try_emplace(key, chain); !is_new)
      same->second.wait_ns += chain.wait_ns;
  };
  for (const Holder& holder : lock.holders) {
    std::uint64_t left = holder.blamed_ns;
    for (const Chain& chain : holder.chains) {
      add(chain);
      left -= chain.wait_ns;
    }
    if (left > 0) add({.links = {static_cast<const Link&>(holder)}, .wait_ns = left});
  }

  std::vector<Chain> chains;
  for (auto& [key, chain] : distinct) {
    Link victim = victim_of(lock, chain);
    if (chain.is_cycle() && chain.links.back().task.is(victim.task) &&
        chain.cycle_length == chain.links.size()) {
      chain.links.pop_back();
    }
    chain.links.insert(chain.links.begin(), std::move(victim));
    chain.victims = lock.victims.size();
    chains.push_back(std::move(chain));
  }
  for (const auto& [cause, wait_ns] : lock.without_holder_ns) {
    chains.push_back({.links = {victim_of(lock, {})}, .wait_ns = wait_ns, .victims = lock.victims.size()});
    chains.back().links.front().wait_without_holder(cause);
  }
  std::ranges::stable_sort(chains, std::greater{}, &Chain::wait_ns);
  return chains;
}

LockBlame describe(LockId lock, const Account& account, KernelFacts& kernel, const Run& run) {
  LockBlame blame{.lock = name(lock, account.description.object, kernel),
                  .waits = account.waits,
                  .unfinished_waits = account.unfinished_waits,
                  .samples = account.samples,
                  .wait_ns = account.wait_ns,
                  .longest_ns = account.longest_ns};
  if (blame.lock.is_anonymous()) {
    blame.slab_cache = account.description.slab_cache;
    if (account.description.caller != 0) blame.waited_in = function_at(account.description.caller, kernel);
    if (blame.lock.object && lock.kind == LockKind::futex)
      blame.waited_in = printable(blame.lock.object->waited_in);
  }
  add_holders(blame, account.divide(), kernel, run);
  blame.victims = victims_of(account, kernel, run);

  const LockKind kind = blame.lock.id.kind;
  const bool always_has_owner = kind == LockKind::mutex || kind == LockKind::rt_mutex ||
                                (kind == LockKind::spinlock && kernel.is_realtime());
  blame.needs_tracking = blame.unknown_ns > 0 && blame.without_holder_ns.empty() &&
                         !is_freeze_lock(blame.lock) && !kallsyms::is_unreported(kind) && !always_has_owner &&
                         !run.selects_locks;
  return blame;
}

bool is_sliver(std::uint64_t wait_ns, std::uint64_t longest_ns, std::uint64_t duration_ns) {
  constexpr std::uint64_t noticeable_ns = 100'000'000;
  return wait_ns < duration_ns / 50 && longest_ns < noticeable_ns;
}

Findings describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, const Run& run,
                  std::uint64_t duration_ns) {
  Findings findings{
      .losses = {.lost_wait_ns = accounts.forgotten_ns(), .lost_samples = accounts.forgotten_culprits()}};
  std::multimap<std::uint64_t, LockId, std::greater<>> ranking;
  for (const auto& [lock, account] : accounts.all()) {
    if (account.wait_ns > 0) ranking.emplace(account.wait_ns, lock);
  }
  findings.lock_count = ranking.size();
  for (const auto& [wait_ns, lock] : ranking) {
    findings.wait_ns += wait_ns;
    if (findings.locks.size() < count && !is_sliver(wait_ns, accounts.all().at(lock).longest_ns, duration_ns))
      findings.locks.push_back(describe(lock, accounts.all().at(lock), kernel, run));
  }
  return findings;
}

}  // namespace lockfilter::waits
