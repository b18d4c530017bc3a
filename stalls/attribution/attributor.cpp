#include "stalls/attribution/attributor.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace lockfilter::waits {
namespace {

constexpr std::size_t most_awaiting_stacks = 20'000, most_unfollowed = 4000;
/// A long wait is explained only by the timeline. Otherwise that is needed only until holders are followed.
constexpr std::size_t timeline_for_long_waits = 200'000, timeline_for_chains = 30'000;

/// A holder that is still in its wait for the lock has been given it, and has yet to notice. That is nobody's
/// doing, unless its cgroup keeps it from running. One that sleeps on has taken the lock twice.
void set_handoff_apart(Charge& charge) {
  if (!charge.culprit.awaited || charge.culprit.awaited->lock != charge.lock || charge.culprit.sleep) return;
  charge.culprit.awaited.reset();
  if (charge.culprit.state == LF_THROTTLED) return;
  charge.culprit.state = LF_HANDOFF;
  charge.culprit.task = {};
  charge.culprit.stack.reset();
}

std::uint64_t start_of(const lf_wait_total& one_wait) { return one_wait.end - one_wait.total; }

bool completes_io(std::string_view work_function) {
  return std::ranges::any_of(std::array{"ioend", "end_io", "endio"}, [&](const char* part) {
    return work_function.find(part) != std::string_view::npos;
  });
}

void enter_in(Accounts& accounts, const Charge& charge) {
  if (charge.weight.waiting > 0)
    accounts.add_culprit(charge.lock, charge.culprit, {charge.weight.waiting, charge.evidence},
                         charge.weight.samples);
}

void enter_in(Accounts& accounts, const LongWait& wait, lf_wait_total total) {
  total.unsampled = 0;  // It is among the shares, as an unknown holder's.
  accounts.add_waits(wait.lock, wait.account.description, total, wait.account.unfinished_waits > 0);
  std::uint64_t samples = wait.account.samples;
  for (const auto& [culprit, share] : wait.account.divide())
    accounts.add_culprit(wait.lock, culprit, share, std::exchange(samples, 0));
}

}  // namespace

Ledger::Ledger(KernelFacts& kernel, bool one_by_one, Accounts::Limits limits)
    : kernel_(kernel),
      one_by_one_(one_by_one),
      locks_(kernel),
      stacks_(kernel),
      accounts_(limits),
      timeline_(one_by_one ? timeline_for_long_waits : timeline_for_chains) {}

void Ledger::add(const Message& report) {
  std::visit([this](const auto& each) { take(each); }, report);
}

void Ledger::add_reading(const lf_wait_total& reading) {
  if (!one_by_one_) enter(reading, false);
}

void Ledger::take(const lf_wait_total& total) {
  if (!one_by_one_) return enter(total, true);
  if (is_idle(total)) return enter_waits(accounts_, total, false);
  kernel_.cgroup_path(total.waiter.cgroup);
  if (const auto earlier = timed_out_.extract(total.tid);
      earlier && start_of(earlier.mapped()) != start_of(total))
    ended_.push_back(earlier.mapped());
  if (total.timed_out != 0) {
    timed_out_[total.tid] = total;
  } else {
    ended_.push_back(total);
  }
}

std::vector<lf_wait_total> Ledger::between_retries(const std::vector<lf_wait_total>& unfinished,
                                                   std::uint64_t time) {
  std::vector<lf_wait_total> paused;
  std::erase_if(timed_out_, [&](const auto& entry) {
    const lf_wait_total& wait = entry.second;
    const auto is_its_retry = [&](const lf_wait_total& each) {
      return each.tid == wait.tid && start_of(each) == start_of(wait);
    };
    if (std::ranges::any_of(unfinished, is_its_retry)) return false;
    const bool is_over = time > wait.end + LF_LONGEST_PAUSE_NS;
    (is_over ? ended_ : paused).push_back(wait);
    return is_over;
  });
  return paused;
}

void Ledger::enter(const lf_wait_total& reading, bool is_done) {
  const auto growth = totals_.growth_of(reading, is_done);
  if (!growth) return;
  kernel_.cgroup_path(growth->waiter.cgroup);
  enter_waits(accounts_, *growth, false);
}

void Ledger::enter_waits(Accounts& accounts, const lf_wait_total& waits, bool is_unfinished) const {
  accounts.add_waits(locks_.id_of(waits.lock, waits.end),
                     locks_.description_of(waits.lock.address, waits.end), waits, is_unfinished);
}

bool Ledger::is_idle(const lf_wait_total& waits) const {
  return locks_.description_of(waits.lock.address, waits.end).is_idle();
}

void Ledger::take(const lf_waiter_stack& stack) { locks_.describe(stack); }

void Ledger::take(const lf_lock_sample& sample) {
  const LockId lock = locks_.id_of(sample.lock, sample.time);
  if (sample.finding == LF_NAMED_BY_RELEASE) {
    last_unnamed_sample_ = sample.time;
    for (const Charge& charge : unnamed_.add(lock, sample)) enter(charge);
    if (sample.tid != 0) await_stack(sample, true).unnamed.push_back(sample);
    return;
  }
  Charge charge{lock, {{sample.finding}}, static_cast<lf_evidence>(sample.evidence), Weight::of(sample)};
  if (sample.finding >= LF_HANDOFF) return enter(charge);

  kernel_.cgroup_path(sample.holder.cgroup);
  charge.culprit.task = TaskId::of(sample.holder);
  charge.culprit.awaited = awaited_in(sample.awaited, sample.time);
  std::vector<Charge>& charges = await_stack(sample, sample.finding == LF_RUNNING).charges;
  const auto same = std::ranges::find_if(charges, [&](const Charge& other) {
    return other.lock == charge.lock && other.culprit == charge.culprit;
  });
  if (same == charges.end()) {
    charges.push_back(charge);
  } else {
    same->weight += charge.weight;
  }
}

void Ledger::take(const lf_release& release) {
  kernel_.cgroup_path(release.holder.cgroup);
  const LockId lock = locks_.id_of(release.lock, release.time);
  const bool is_end_of_io = release.work_function != 0 &&
                            (lock.kind == LockKind::semaphore || lock.kind == LockKind::folio) &&
                            completes_io(kernel_.function_at(release.work_function));
  for (const Charge& charge :
       is_end_of_io ? unnamed_.end_io(lock, release) : unnamed_.release(lock, release, history_))
    enter(charge);
}

void Ledger::take(const lf_absence& absence) {
  const Stack stack = stacks_.intern(absence.stack);
  supply_stack(absence.tid, false, absence.switches, stack);
  if (absence.returned == 0 && !awaiting_stack_.contains(absence.tid) && one_by_one_)
    awaiting_stack_[absence.tid] = {false, absence.switches, stack};
  if (absence.returned != 0) history_.add(absence, awaited_in(absence.awaited, absence.returned), stack);
}

void Ledger::take(const lf_running_stack& stack) {
  supply_stack(stack.tid, true, stack.time, stacks_.intern(stack.stack));
}

std::optional<Awaited> Ledger::awaited_in(const lf_lock_id& lock, std::uint64_t time) const {
  if (lock.address == 0 || locks_.description_of(lock.address, time).is_idle()) return std::nullopt;
  return Awaited{locks_.id_of(lock, time), locks_.description_of(lock.address, time).object,
                 lock.lock_class == LF_PERCPU_READ};
}

Ledger::AwaitingStack& Ledger::await_stack(const lf_lock_sample& sample, bool is_running) {
  if (awaiting_stack_.size() >= most_awaiting_stacks) {
    for (auto& [tid, awaiting] : std::exchange(awaiting_stack_, {})) settle(awaiting, awaiting.fetched);
  }
  const std::uint64_t time_or_switches = is_running ? sample.time : sample.switches;
  AwaitingStack& awaiting = awaiting_stack_[sample.tid];
  if (awaiting.is_running != is_running || awaiting.time_or_switches != time_or_switches) {
    settle(awaiting, awaiting.fetched);
    awaiting = {is_running, time_or_switches};
  }
  return awaiting;
}

void Ledger::supply_stack(std::uint32_t tid, bool is_running, std::uint64_t time_or_switches,
                          const Stack& stack) {
  const auto found = awaiting_stack_.find(tid);
  if (found == awaiting_stack_.end() || found->second.is_running != is_running ||
      found->second.time_or_switches != time_or_switches)
    return;
  settle(found->second, stack);
  awaiting_stack_.erase(found);
}

Charge Ledger::AwaitingStack::completed(Charge charge, const Stack& stack) const {
  // Telling short sleeps apart would only fill the accounts.
  constexpr std::uint64_t long_sleep_ns = 20'000'000;
  charge.culprit.stack = stack;
  if (charge.culprit.state == LF_SLEEPING && charge.weight.end - charge.weight.begin >= long_sleep_ns)
    charge.culprit.sleep = time_or_switches;
  return charge;
}

void Ledger::settle(AwaitingStack& awaiting, const Stack& stack) {
  for (const Charge& charge : awaiting.charges) enter(awaiting.completed(charge, stack));
  for (const lf_lock_sample& sample : awaiting.unnamed)
    unnamed_.add_running(locks_.id_of(sample.lock, sample.time), sample, stack);
}

void Ledger::enter(Charge charge) {
  if (charge.weight.samples == 0) return;
  set_handoff_apart(charge);
  timeline_.add(charge);
  if (one_by_one_) return;
  if (!charge.culprit.awaited || charge.weight.waiting == 0) return enter_in(accounts_, charge);
  unfollowed_.push_back(std::move(charge));
}

bool Ledger::has_holders_to_follow() const {
  const auto has_waiting_holder = [](const auto& entry) {
    return std::ranges::any_of(entry.second.charges,
                               [](const Charge& each) { return each.culprit.awaited.has_value(); });
  };
  return !unfollowed_.empty() || (!one_by_one_ && std::ranges::any_of(awaiting_stack_, has_waiting_holder));
}

void Ledger::follow_holders() {
  const Timeline outstanding = pending_by_time();
  const auto awaits_name = [](const Charge& part) {
    return part.culprit.last().state == LF_NAMED_BY_RELEASE;
  };
  for (Charge& charge : std::exchange(unfollowed_, {})) {
    const std::vector<Charge> parts = timeline_.follow(charge, outstanding);
    if (unfollowed_.size() < most_unfollowed && std::ranges::any_of(parts, awaits_name)) {
      unfollowed_.push_back(std::move(charge));
    } else {
      for (const Charge& part : parts) enter_in(accounts_, part);
    }
  }
}

bool Ledger::awaits_release(const std::vector<lf_wait_total>& unfinished) const {
  return std::ranges::any_of(unfinished, [this](const lf_wait_total& wait) {
    return !is_idle(wait) && unnamed_.has_samples_of(locks_.id_of(wait.lock, wait.end));
  });
}

void Ledger::give_up_on_releases() {
  for (const Charge& charge : unnamed_.charged_to(LF_UNKNOWN_HOLDER)) enter(charge);
  unnamed_.clear();
  history_.clear();
}

std::vector<Charge> Ledger::pending() const {
  std::vector<Charge> charges =
      look_ ? unnamed_.charged_by(*look_, history_) : unnamed_.charged_to(LF_NAMED_BY_RELEASE);
  for (const auto& [tid, awaiting] : awaiting_stack_) {
    for (const Charge& charge : awaiting.charges)
      charges.push_back(awaiting.completed(charge, awaiting.fetched));
  }
  std::ranges::for_each(charges, set_handoff_apart);
  return charges;
}

Timeline Ledger::pending_by_time() const {
  Timeline timeline;
  for (const Charge& charge : pending()) timeline.add(charge);
  return timeline;
}

LongWait Ledger::explain(const lf_wait_total& wait, const Timeline& pending) const {
  const LockId lock = locks_.id_of(wait.lock, wait.end);
  LongWait explained{lock, wait.end, timeline_.explain(lock, wait, pending)};
  explained.account.description = locks_.description_of(lock.address, wait.end);
  return explained;
}

std::vector<LongWait> Ledger::take_long_waits() {
  std::vector<LongWait> waits;
  if (ended_.empty()) return waits;
  std::ranges::sort(ended_, {}, &lf_wait_total::end);
  const Timeline charges = pending_by_time();
  for (const lf_wait_total& wait : std::exchange(ended_, {}))
    enter_in(accounts_, waits.emplace_back(explain(wait, charges)), wait);
  return waits;
}

std::vector<LongWait> Ledger::explain(const std::vector<lf_wait_total>& unfinished) const {
  const Timeline charges = pending_by_time();
  std::vector<LongWait> waits;
  for (const lf_wait_total& wait : unfinished)
    waits.emplace_back(explain(wait, charges)).account.unfinished_waits = 1;
  return waits;
}

std::vector<Charge> Ledger::holdings_during(const lf_wait_total& wait) const {
  return timeline_.holdings(locks_.id_of(wait.lock, wait.end), wait.end - wait.total, wait.end,
                            pending_by_time());
}

Accounts Ledger::snapshot(const std::vector<lf_wait_total>& unfinished) const {
  Accounts accounts = accounts_;
  if (one_by_one_) {
    const std::vector<LongWait> waits = explain(unfinished);
    for (std::size_t i = 0; i < waits.size(); ++i) enter_in(accounts, waits[i], unfinished[i]);
    return accounts;
  }
  const Timeline outstanding = pending_by_time();
  for (const std::vector<Charge>& charges : {unfollowed_, pending()}) {
    for (const Charge& charge : charges) {
      if (charge.weight.waiting == 0) continue;
      for (const Charge& part : timeline_.follow(charge, outstanding)) enter_in(accounts, part);
    }
  }
  for (const lf_wait_total& wait : unfinished) enter_waits(accounts, wait, true);
  return accounts;
}

Sleeps Ledger::sleeps(const std::vector<lf_open_time>& open) {
  Sleeps sleeps = sleeps_;
  for (const lf_open_time& task : open) {
    if (task.sleep.length > 0) sleeps[stacks_.intern(task.sleep.stack)] += task.sleep.length;
  }
  return sleeps;
}

}  // namespace lockfilter::waits
