#include "waits/findings.hpp"

#include <algorithm>

namespace lockfilter::waits {
namespace {

Task describe(const TaskId& task, KernelFacts& kernel) {
  return {task.comm.data(), task.pid, task.tid, task.cgroup, kernel.cgroup_path(task.cgroup)};
}

std::string function_at(Address address, KernelFacts& kernel) {
  std::string name = kernel.function_at(address);
  return name.empty() ? "[unknown]" : name;
}

Holder describe(const Cause& cause, Share share, KernelFacts& kernel) {
  Holder holder{describe(cause.task, kernel), static_cast<State>(cause.state), share.evidence};
  holder.blamed_ns = share.ns;
  if (cause.awaited) holder.waiting_for = kernel.name(*cause.awaited);
  if (!cause.stack) return holder;
  for (const Address frame : *cause.stack) holder.stack.push_back({frame, function_at(frame, kernel)});
  return holder;
}

}  // namespace

std::string_view name_of(lf_evidence evidence) {
  if (evidence == LF_BY_OWNER) return "owner";
  return evidence == LF_BY_HOOK ? "hook" : "release";
}

LockBlame describe(LockId lock, const Account& account, KernelFacts& kernel, bool is_selected) {
  LockBlame blame{.lock = kernel.name(lock),
                  .waits = account.waits,
                  .unfinished_waits = account.unfinished_waits,
                  .samples = account.samples,
                  .wait_ns = account.wait_ns,
                  .longest_ns = account.longest_ns};
  if (blame.lock.is_anonymous()) {
    blame.slab_cache = account.description.slab_cache;
    if (account.description.caller != 0) blame.waited_in = function_at(account.description.caller, kernel);
  }
  for (const auto& [cause, share] : account.divide()) {
    if (cause.state == LF_HANDOFF) {
      blame.handoff_ns = share.ns;
    } else if (cause.state == LF_UNKNOWN_HOLDER) {
      blame.unknown_ns = share.ns;
    } else {
      blame.holders.push_back(describe(cause, share, kernel));
    }
  }
  for (const auto& [task, wait_ns] : account.victims)
    blame.victims.push_back({describe(task, kernel), wait_ns});
  std::ranges::stable_sort(blame.holders, std::greater{}, &Holder::blamed_ns);
  std::ranges::stable_sort(blame.victims, std::greater{}, &Victim::wait_ns);

  const LockKind kind = blame.lock.id.kind;
  const bool always_has_owner = kind == LockKind::mutex || kind == LockKind::rt_mutex ||
                                (kind == LockKind::spinlock && kernel.is_realtime());
  blame.needs_tracking = blame.unknown_ns > 0 && !always_has_owner && !is_selected;
  return blame;
}

Findings describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, bool are_selected) {
  Findings findings{
      .losses = {.lost_wait_ns = accounts.forgotten_ns(), .lost_samples = accounts.forgotten_causes()}};
  std::multimap<std::uint64_t, LockId, std::greater<>> ranking;
  for (const auto& [lock, account] : accounts.all()) {
    if (account.wait_ns > 0) ranking.emplace(account.wait_ns, lock);
  }
  findings.lock_count = ranking.size();
  for (const auto& [wait_ns, lock] : ranking) {
    findings.wait_ns += wait_ns;
    if (findings.locks.size() < count)
      findings.locks.push_back(describe(lock, accounts.all().at(lock), kernel, are_selected));
  }
  return findings;
}

}  // namespace lockfilter::waits
