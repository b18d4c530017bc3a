#include "stalls/attribution/findings.hpp"

#include <algorithm>

#include "kallsyms/lock_classes.hpp"
#include "stalls/attribution/holders.hpp"

namespace lockfilter::stalls {
namespace {

std::string operation_of(const Waiter& waiter, const Account& account) {
  // Outside a system call, a user's task sleeps only in a fault. It can spin in an interrupt too.
  if (waiter.activity_flags == LF_ACTIVITY_IS_KNOWN && !account.is_spinning_lock) return "fault";
  return report::operation_of({waiter.activity_flags, waiter.syscall}, {}).name;
}

}  // namespace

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
  blame.derive_chains();

  const LockKind kind = blame.lock.id.kind;
  const bool always_has_owner = kind == LockKind::mutex || kind == LockKind::rt_mutex ||
                                (kind == LockKind::spinlock && kernel.is_realtime());
  blame.needs_tracking = blame.unknown_ns > 0 && blame.without_holder_ns.empty() &&
                         !is_freeze_lock(blame.lock) && !kallsyms::is_unreported(kind) && !always_has_owner &&
                         !run.selects_locks;
  return blame;
}

Report describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, const Run& run,
                std::uint64_t duration_ns) {
  Report findings{
      .losses = {.lost_wait_ns = accounts.forgotten_ns(), .lost_samples = accounts.forgotten_holders()}};
  std::multimap<std::uint64_t, LockId, std::greater<>> ranking;
  for (const auto& [lock, account] : accounts.all()) {
    if (account.wait_ns > 0) ranking.emplace(account.wait_ns, lock);
  }
  findings.lock_count = ranking.size();
  for (const auto& [wait_ns, lock] : ranking) {
    findings.wait_ns += wait_ns;
    if (findings.locks.size() < count &&
        !is_negligible(wait_ns, accounts.all().at(lock).longest_ns, duration_ns))
      findings.locks.push_back(describe(lock, accounts.all().at(lock), kernel, run));
  }
  return findings;
}

}  // namespace lockfilter::stalls
