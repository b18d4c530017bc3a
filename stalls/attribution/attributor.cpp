#include "stalls/attribution/attributor.hpp"

#include <algorithm>
#include <array>

#include "base/vectors.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_awaiting_stacks = 20'000, max_unfollowed = 4000;
/// A long wait is explained only by the timeline. Otherwise that is needed only until holders are followed.
constexpr std::size_t timeline_for_long_waits = 200'000, timeline_for_chains = 30'000;

/// A holder that is still in its wait for the lock has been given it, and has yet to notice. That is nobody's
/// doing, unless its cgroup keeps it from running. One that sleeps on has taken the lock twice.
void set_handoff_apart(Attribution& attribution) {
  if (!attribution.holder.awaited || attribution.holder.awaited->lock != attribution.lock ||
      attribution.holder.sleep)
    return;
  attribution.holder.awaited.reset();
  if (attribution.holder.state == LF_THROTTLED) return;
  attribution.holder.state = LF_HANDOFF;
  attribution.holder.task = {};
  attribution.holder.stack.reset();
}

std::uint64_t start_of(const lf_wait_total& one_wait) { return one_wait.end - one_wait.total; }

bool completes_io(std::string_view work_function) {
  return std::ranges::any_of(std::array{"ioend", "end_io", "endio"}, [&](const char* part) {
    return work_function.find(part) != std::string_view::npos;
  });
}

void enter_in(Accounts& accounts, const Attribution& attribution) {
  if (attribution.weight.waiting > 0)
    accounts.add_holder(attribution.lock, attribution.holder,
                        {attribution.weight.waiting, attribution.evidence}, attribution.weight.samples);
}

void enter_in(Accounts& accounts, const LongWait& wait, lf_wait_total total) {
  total.unsampled = 0;  // It is among the shares, as an unknown holder's.
  accounts.add_waits(wait.lock, wait.account.description, total, wait.account.unfinished_waits > 0);
  std::uint64_t samples = wait.account.samples;
  for (const auto& [holder, share] : wait.account.divide())
    accounts.add_holder(wait.lock, holder, share, std::exchange(samples, 0));
}

}  // namespace

Attributor::Attributor(KernelFacts& kernel, bool one_by_one, Accounts::Limits limits,
                       SleepAccounts::Options sleeps)
    : kernel_(kernel),
      one_by_one_(one_by_one),
      over_(sleeps.over),
      locks_(kernel),
      stacks_(kernel),
      accounts_(limits),
      sleeps_(wakers_, sleeps),
      timeline_(one_by_one ? timeline_for_long_waits : timeline_for_chains, &wakers_) {}

void Attributor::add(const Message& report) {
  std::visit([this](const auto& each) { take(each); }, report);
}

void Attributor::add_reading(const lf_wait_total& reading) { enter(reading, false); }

void Attributor::take(const lf_wait_total& total) {
  if (!one_by_one_ || total.longest < over_) return enter(total, true);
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

std::vector<lf_wait_total> Attributor::between_retries(const std::vector<lf_wait_total>& unfinished,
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

void Attributor::enter(const lf_wait_total& reading, bool is_done) {
  const auto growth = totals_.growth_of(reading, is_done);
  if (!growth) return;
  kernel_.cgroup_path(growth->waiter.cgroup);
  one_by_one_ ? add_short_waits(*growth) : enter_waits(accounts_, *growth, false);
}

void Attributor::add_short_waits(const lf_wait_total& waits) {
  constexpr std::size_t max_sums = 20'000;
  const std::tuple key(waits.tid, lock_of(waits), waits.operation.syscall, waits.reads != 0);
  if (is_idle(waits) || (short_waits_.size() >= max_sums && !short_waits_.contains(key))) return;
  const auto [known, is_new] = short_waits_.try_emplace(key, waits);
  if (is_new) return;
  lf_wait_total& sum = known->second;
  sum.count += waits.count;
  sum.total += waits.total;
  sum.longest = std::max(sum.longest, waits.longest);
}

std::vector<lf_wait_total> Attributor::take_short_waits() {
  return transformed(std::exchange(short_waits_, {}), [](const auto& entry) { return entry.second; });
}

void Attributor::take(const lf_cpu_use& use) {
  kernel_.cgroup_path(use.user.cgroup);
  usage_.add(use);
}

void Attributor::note_device(const Stack& stack, double ns) {
  if (!stack || stack->objects.device.empty()) return;
  const Activity& activity = wakers_.activity_of(stack);
  if (activity.cause == Cause::disk || activity.cause == Cause::dirty_throttle ||
      activity.cause == Cause::journal)
    device_waits_[activity.cause_object] += ns;
}

std::set<std::string> Attributor::take_slow_devices() {
  std::set<std::string> devices;
  std::erase_if(device_waits_, [&](const auto& entry) {
    return entry.second >= stuck_after_ns && devices.insert(entry.first).second;
  });
  return devices;
}

void Attributor::enter_waits(Accounts& accounts, const lf_wait_total& waits, bool is_unfinished) const {
  accounts.add_waits(lock_of(waits), locks_.description_of(waits.lock.address, waits.end), waits,
                     is_unfinished);
}

bool Attributor::is_idle(const lf_wait_total& waits) const {
  return locks_.description_of(waits.lock.address, waits.end).is_idle();
}

void Attributor::take(const lf_lock_sample& sample) {
  const LockId lock = locks_.id_of(sample.lock, sample.time);
  if (sample.finding == LF_NAMED_BY_RELEASE) {
    last_unnamed_sample_ = sample.time;
    for (const Attribution& attribution : unnamed_.add(lock, sample)) enter(attribution);
    if (sample.tid != 0) await_stack(sample, true).unnamed.push_back(sample);
    return;
  }
  Attribution attribution{
      lock, {{sample.finding}}, static_cast<lf_evidence>(sample.evidence), Weight::of(sample)};
  if (sample.finding >= LF_HANDOFF) return enter(attribution);

  kernel_.cgroup_path(sample.holder.cgroup);
  attribution.holder.task = TaskId::of(sample.holder);
  attribution.holder.awaited = awaited_in(sample.awaited, sample.time);
  std::vector<Attribution>& attributions = await_stack(sample, sample.finding == LF_RUNNING).attributions;
  const auto same = std::ranges::find_if(attributions, [&](const Attribution& other) {
    return other.lock == attribution.lock && other.holder == attribution.holder;
  });
  if (same == attributions.end()) {
    attributions.push_back(attribution);
  } else {
    same->weight += attribution.weight;
  }
}

void Attributor::take(const lf_release& release) {
  kernel_.cgroup_path(release.holder.cgroup);
  const LockId lock = locks_.id_of(release.lock, release.time);
  const bool is_end_of_io = release.work_function != 0 &&
                            (lock.kind == LockKind::semaphore || lock.kind == LockKind::folio) &&
                            completes_io(kernel_.function_at(release.work_function));
  for (const Attribution& attribution :
       is_end_of_io ? unnamed_.end_io(lock, release) : unnamed_.release(lock, release))
    enter(attribution);
}

void Attributor::take(const lf_off_cpu_interval& interval) {
  const Stack stack = stacks_.intern(interval.stack);
  supply_stack(interval.tid, false, interval.switches, stack);
  if (interval.returned == 0 && !awaiting_stack_.contains(interval.tid) && one_by_one_)
    awaiting_stack_[interval.tid] = {false, interval.switches, stack};
  if (interval.returned != 0)
    unnamed_.add_off_cpu(interval, awaited_in(interval.awaited, interval.returned), stack);
}

void Attributor::take(const lf_running_stack& stack) {
  const Stack interned = stacks_.intern(stack.stack, /*is_current=*/true);
  supply_stack(stack.tid, true, stack.time, interned);
  if (stack.complete_since != 0) wakers_.add(stack, interned);
}

Wakers::Interval Attributor::remember(const ReportedSleep& sleep) {
  return wakers_.add(sleep, stacks_.intern(sleep.interval.stack),
                     awaited_in(sleep.interval.awaited, sleep.interval.returned));
}

void Attributor::count(const ReportedSleep& sleep, const Wakers::Interval& interval) {
  if (!sleep.is_target || !interval.holding.kind) return;
  causes_.insert(interval.holding.kind->cause);
  note_device(interval.holding.stack, interval.woken - interval.left);
  sleeps_.add(interval);
}

SleepKindPtr Attributor::kind_of(const ReportedSleep& sleep) {
  if (sleep.interval.state != LF_SLEEPING || is_for_lock(sleep.interval)) return nullptr;
  return wakers_.kind_of(sleep, stacks_.intern(sleep.interval.stack));
}

void Attributor::finish(const std::vector<ReportedSleep>& open) {
  // Each may be another's waker.
  const auto intervals = transformed(open, [this](const ReportedSleep& sleep) { return remember(sleep); });
  for (std::size_t i = 0; i < open.size(); ++i) count(open[i], intervals[i]);
  sleeps_.finish();
}

std::optional<Awaited> Attributor::awaited_in(const lf_lock_id& lock, std::uint64_t time) const {
  if (lock.address == 0 || locks_.description_of(lock.address, time).is_idle()) return std::nullopt;
  return Awaited{locks_.id_of(lock, time), locks_.description_of(lock.address, time).object,
                 lock.lock_class == LF_PERCPU_READ};
}

Attributor::AwaitingStack& Attributor::await_stack(const lf_lock_sample& sample, bool is_running) {
  if (awaiting_stack_.size() >= max_awaiting_stacks) {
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

void Attributor::supply_stack(std::uint32_t tid, bool is_running, std::uint64_t time_or_switches,
                              const Stack& stack) {
  const auto found = awaiting_stack_.find(tid);
  if (found == awaiting_stack_.end() || found->second.is_running != is_running ||
      found->second.time_or_switches != time_or_switches)
    return;
  settle(found->second, stack);
  awaiting_stack_.erase(found);
}

Attribution Attributor::AwaitingStack::completed(Attribution attribution, const Stack& stack) const {
  // Telling short sleeps apart would only fill the accounts.
  constexpr std::uint64_t long_sleep_ns = 20'000'000;
  attribution.holder.stack = stack;
  if (attribution.holder.state == LF_SLEEPING &&
      attribution.weight.end - attribution.weight.begin >= long_sleep_ns)
    attribution.holder.sleep = time_or_switches;
  return attribution;
}

void Attributor::settle(AwaitingStack& awaiting, const Stack& stack) {
  for (const Attribution& attribution : awaiting.attributions) enter(awaiting.completed(attribution, stack));
  for (const lf_lock_sample& sample : awaiting.unnamed)
    unnamed_.add_running(locks_.id_of(sample.lock, sample.time), sample, stack);
}

void Attributor::enter(Attribution attribution) {
  if (attribution.weight.samples == 0) return;
  set_handoff_apart(attribution);
  timeline_.add(attribution);
  if (attribution.holder.state == LF_SLEEPING) note_device(attribution.holder.stack, attribution.weight.span);
  if (one_by_one_) return;
  const bool goes_on = attribution.holder.awaited || wakers_.may_extend(attribution.holder);
  if (!goes_on || attribution.weight.waiting == 0) return enter_in(accounts_, attribution);
  unfollowed_.push_back(std::move(attribution));
}

bool Attributor::has_holders_to_follow() const {
  const auto has_waiting_holder = [](const auto& entry) {
    return std::ranges::any_of(entry.second.attributions,
                               [](const Attribution& each) { return each.holder.awaited.has_value(); });
  };
  return !unfollowed_.empty() || (!one_by_one_ && std::ranges::any_of(awaiting_stack_, has_waiting_holder));
}

void Attributor::follow_holders() {
  const Timeline outstanding = pending_by_time();
  const auto awaits_name = [this](const Attribution& part) {
    return part.holder.last().state == LF_NAMED_BY_RELEASE || wakers_.awaits_end(part);
  };
  for (Attribution& attribution : std::exchange(unfollowed_, {})) {
    const std::vector<Attribution> parts = timeline_.follow(attribution, outstanding);
    if (unfollowed_.size() < max_unfollowed && std::ranges::any_of(parts, awaits_name)) {
      unfollowed_.push_back(std::move(attribution));
    } else {
      for (const Attribution& part : parts) enter_in(accounts_, part);
    }
  }
}

bool Attributor::awaits_release(const std::vector<lf_wait_total>& unfinished) const {
  return std::ranges::any_of(unfinished, [this](const lf_wait_total& wait) {
    return !is_idle(wait) && unnamed_.has_samples_of(lock_of(wait));
  });
}

void Attributor::give_up_on_releases() {
  for (const Attribution& attribution : unnamed_.attributed_to(LF_UNKNOWN_HOLDER)) enter(attribution);
  unnamed_.clear();
}

std::vector<Attribution> Attributor::pending() const {
  std::vector<Attribution> attributions =
      snapshot_ ? unnamed_.attributed_by(*snapshot_) : unnamed_.attributed_to(LF_NAMED_BY_RELEASE);
  for (const auto& [tid, awaiting] : awaiting_stack_) {
    for (const Attribution& attribution : awaiting.attributions)
      attributions.push_back(awaiting.completed(attribution, awaiting.fetched));
  }
  std::ranges::for_each(attributions, set_handoff_apart);
  return attributions;
}

Timeline Attributor::pending_by_time() const {
  Timeline timeline;
  for (const Attribution& attribution : pending()) timeline.add(attribution);
  return timeline;
}

LongWait Attributor::explain(const lf_wait_total& wait, const Timeline& pending) const {
  const LockId lock = lock_of(wait);
  LongWait explained{lock, wait.end, timeline_.explain(lock, wait, pending)};
  explained.account.description = locks_.description_of(lock.address, wait.end);
  return explained;
}

LongWait Attributor::without_holders(const lf_wait_total& wait) const {
  LongWait bare{lock_of(wait), wait.end};
  bare.account.add(wait);
  bare.account.description = locks_.description_of(wait.lock.address, wait.end);
  return bare;
}

std::vector<LongWait> Attributor::take_long_waits() {
  std::vector<LongWait> waits;
  for (const auto& [wait, total] : sleeps_.take_long_waits())
    enter_in(accounts_, waits.emplace_back(wait), total);
  if (ended_.empty()) return waits;
  std::ranges::sort(ended_, {}, &lf_wait_total::end);
  const Timeline attributions = pending_by_time();
  for (const lf_wait_total& wait : std::exchange(ended_, {}))
    enter_in(accounts_, waits.emplace_back(explain(wait, attributions)), wait);
  return waits;
}

std::vector<LongWait> Attributor::explain(const std::vector<lf_wait_total>& unfinished) const {
  const Timeline attributions = pending_by_time();
  std::vector<LongWait> waits;
  for (const lf_wait_total& wait : unfinished)
    waits.emplace_back(explain(wait, attributions)).account.unfinished_waits = 1;
  return waits;
}

Accounts Attributor::accounts_with(const std::vector<lf_wait_total>& unfinished) const {
  Accounts accounts = accounts_;
  if (one_by_one_) {
    const std::vector<LongWait> waits = explain(unfinished);
    for (std::size_t i = 0; i < waits.size(); ++i) enter_in(accounts, waits[i], unfinished[i]);
    return accounts;
  }
  const Timeline outstanding = pending_by_time();
  for (const std::vector<Attribution>& attributions : {unfollowed_, pending()}) {
    for (const Attribution& attribution : attributions) {
      if (attribution.weight.waiting == 0) continue;
      for (const Attribution& part : timeline_.follow(attribution, outstanding)) enter_in(accounts, part);
    }
  }
  for (const lf_wait_total& wait : unfinished) enter_waits(accounts, wait, true);
  return accounts;
}

Times Attributor::times(std::vector<lf_times> parts, Accounts& accounts, const Run& run) const {
  // That was timed as waiting, for futexes that were no locks.
  const std::uint64_t idle_ns = accounts.idle_ns;
  parts.push_back({.asleep = idle_ns, .off_cpu_in_waits = -idle_ns, .in_waits = -idle_ns});
  Times times = Times::of(parts);
  for (const auto& [wait, total] : sleeps_.waits_for_locks()) {
    if (!one_by_one_) enter_in(accounts, wait, total);
    times.lock_ns += total.total;
    times.other_ns -= std::min<std::uint64_t>(total.total, times.other_ns);
  }
  times.cpu_users = usage_.users_behind_target(kernel_);
  times.sleeps = sleeps_.sleeps(times.other_ns, kernel_, run);
  for (const Sleep& sleep : times.sleeps) times.idle_ns += sleep.is_idle == true ? sleep.ns : 0;
  return times;
}

}  // namespace lockfilter::stalls
