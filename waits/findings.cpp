#include "waits/findings.hpp"

#include <algorithm>

namespace lockfilter::waits {
namespace {

Task describe(const TaskId& id, KernelFacts& kernel, Run run) {
  Task task{id.comm.data(), id.pid, id.tid, id.cgroup, kernel.cgroup_path(id.cgroup)};
  task.container = kernel.container_of(task.cgroup);
  task.process_comm = id.process_comm.data();
  task.is_short_lived = id.process_started > run.started;
  return task;
}

NamedLock name(LockId lock, const ObjectPtr& object, KernelFacts& kernel) {
  NamedLock named = kernel.name(lock);
  named.object = object;
  return named;
}

/// Traces can differ in what turns out not to matter, such as the device of a task that only waits for a CPU.
std::vector<Holder> holders_of(const std::map<Culprit, Share>& shares, KernelFacts& kernel, Run run) {
  std::map<std::tuple<TaskId, unsigned, std::optional<LockId>, std::string>, Holder> distinct;
  for (const auto& [culprit, share] : shares) {
    if (culprit.state >= LF_HANDOFF) continue;
    const auto state = static_cast<State>(culprit.state);
    std::optional<NamedLock> waiting_for;
    if (culprit.awaited) waiting_for = name(culprit.awaited->lock, culprit.awaited->object, kernel);
    const Holder holder{explain(state, culprit.stack, waiting_for, kernel),
                        describe(culprit.task, kernel, run), state, share.evidence, waiting_for};
    const std::optional<LockId> awaited = waiting_for ? std::optional(waiting_for->id) : std::nullopt;
    distinct.try_emplace({culprit.task, culprit.state, awaited, holder.key()}, holder)
        .first->second.blamed_ns += share.ns;
  }

  std::vector<Holder> holders;
  holders.reserve(distinct.size());
  for (auto& [key, holder] : distinct) holders.push_back(std::move(holder));
  std::ranges::stable_sort(holders, std::greater{}, &Holder::blamed_ns);
  return holders;
}

std::string operation_of(const Waiter& waiter, const Account& account) {
  // Outside a system call, a user's task sleeps only in a fault. It can spin in an interrupt too.
  if (waiter.activity_flags == LF_ACTIVITY_IS_KNOWN && !account.is_spinning_lock) return "fault";
  return report::operation_of({waiter.activity_flags, waiter.syscall}, {}).name;
}

std::vector<Victim> victims_of(const Account& account, KernelFacts& kernel, Run run) {
  std::vector<Victim> victims;
  const TaskId* previous = nullptr;
  for (const auto& [waiter, wait_ns] : account.victims) {
    if (!previous || *previous != waiter.task) victims.push_back({describe(waiter.task, kernel, run)});
    previous = &waiter.task;
    victims.back().wait_ns += wait_ns;
    victims.back().requests.push_back({operation_of(waiter, account), waiter.reads, wait_ns});
  }
  for (Victim& victim : victims) std::ranges::stable_sort(victim.requests, std::greater{}, &Request::wait_ns);
  std::ranges::stable_sort(victims, std::greater{}, &Victim::wait_ns);
  return victims;
}

}  // namespace

std::string_view name_of(lf_evidence evidence) {
  if (evidence == LF_BY_OWNER) return "owner";
  return evidence == LF_BY_HOOK ? "hook" : "release";
}

LockBlame describe(LockId lock, const Account& account, KernelFacts& kernel, Run run) {
  LockBlame blame{.lock = name(lock, account.description.object, kernel),
                  .waits = account.waits,
                  .unfinished_waits = account.unfinished_waits,
                  .samples = account.samples,
                  .wait_ns = account.wait_ns,
                  .longest_ns = account.longest_ns};
  if (blame.lock.is_anonymous()) {
    blame.slab_cache = account.description.slab_cache;
    if (account.description.caller != 0) blame.waited_in = function_at(account.description.caller, kernel);
  }
  const std::map<Culprit, Share> shares = account.divide();
  for (const auto& [culprit, share] : shares) {
    if (culprit.state == LF_HANDOFF) blame.handoff_ns = share.ns;
    if (culprit.state == LF_UNKNOWN_HOLDER) blame.unknown_ns = share.ns;
  }
  blame.holders = holders_of(shares, kernel, run);
  blame.victims = victims_of(account, kernel, run);

  const LockKind kind = blame.lock.id.kind;
  const bool always_has_owner = kind == LockKind::mutex || kind == LockKind::rt_mutex ||
                                (kind == LockKind::spinlock && kernel.is_realtime());
  blame.needs_tracking = blame.unknown_ns > 0 && !always_has_owner && !run.selects_locks;
  return blame;
}

Findings describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, Run run) {
  Findings findings{
      .losses = {.lost_wait_ns = accounts.forgotten_ns(), .lost_samples = accounts.forgotten_culprits()}};
  std::multimap<std::uint64_t, LockId, std::greater<>> ranking;
  for (const auto& [lock, account] : accounts.all()) {
    if (account.wait_ns > 0) ranking.emplace(account.wait_ns, lock);
  }
  findings.lock_count = ranking.size();
  for (const auto& [wait_ns, lock] : ranking) {
    findings.wait_ns += wait_ns;
    if (findings.locks.size() < count)
      findings.locks.push_back(describe(lock, accounts.all().at(lock), kernel, run));
  }
  return findings;
}

}  // namespace lockfilter::waits
