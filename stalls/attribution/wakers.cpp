#include "stalls/attribution/wakers.hpp"

#include <algorithm>
#include <bit>

namespace lockfilter::stalls {
namespace {

using Meaning = UserWait::Meaning;

constexpr std::size_t longest_chain = 16, max_remembered = 20'000;

std::uint64_t distance(std::uint64_t one, std::uint64_t other) {
  return std::max(one, other) - std::min(one, other);
}

/// A softirq runs in whichever task an interrupt finds, unless that task has itself sent the packet.
Ending ending_of(const lf_wake_up& wake_up, const kallsyms::Functions& functions) {
  if (wake_up.context == LF_IN_TASK) return Ending::task;
  if (wake_up.context != LF_IN_SOFTIRQ)
    return wake_up.context == LF_IN_HARDIRQ ? Ending::timer : Ending::unknown;
  const auto passes = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(addresses_in(wake_up.stack),
                               [&](Address frame) { return has_any_of(functions.name_at(frame), parts); });
  };
  if (!passes({"net_rx_action", "netif_receive_skb"})) return Ending::timer;
  const bool is_senders =
      wake_up.channel.own_port != 0 && passes({"process_backlog"}) &&
      !passes({"irq_exit", "asm_sysvec", "common_interrupt", "el1_interrupt", "el0_interrupt"});
  return is_senders ? Ending::task : Ending::packet;
}

/// Whether two sleeps are in one queue, so that neither task has the lock.
bool is_same_lock(const Holding& one, const Holding& other) {
  if (one.awaited || other.awaited)
    return one.awaited && other.awaited && one.awaited->lock == other.awaited->lock;
  return one.kind && other.kind && one.kind->user_wait && one.kind->user_wait == other.kind->user_wait &&
         one.kind->is_followed && (!one.kind->is(Meaning::lock_or_idle) || one.stack == other.stack);
}

}  // namespace

const Activity& Wakers::activity_of(const Stack& stack) const {
  if (activities_.size() >= max_remembered / 10) activities_.clear();
  const auto [known, is_new] = activities_.try_emplace(stack);
  if (is_new) known->second = explain(State::sleeping, stack, kernel_);
  return known->second;
}

SleepKindPtr Wakers::intern(SleepKind kind) const {
  if (kinds_.size() >= max_remembered) kinds_.clear();
  SleepKindPtr& known = kinds_[kind.key()];
  if (!known) known = std::make_shared<const SleepKind>(std::move(kind));
  return known;
}

void Wakers::add(const lf_wake_up& wake_up) {
  if (wake_ups_.size() >= max_remembered) wake_ups_.clear();
  Waking& kept = wake_ups_[wake_up.tid] = {wake_up.switches, ending_of(wake_up, kernel_.functions())};
  kept.has_gil_owner = wake_up.has_gil_owner != 0;
  if (kept.ending != Ending::task && !kept.has_gil_owner) return;
  kernel_.cgroup_path(wake_up.waker.cgroup);
  kept.waker = {TaskId::of(wake_up.waker), kept.has_gil_owner ? LF_BY_OWNER : LF_BY_WAKE, wake_up.time,
                wake_up.complete_since};
  kept.facts = {wake_up.channel, wake_up.is_by_child != 0,
                (wake_up.stack.activity.flags & LF_IN_KERNEL_THREAD) != 0,
                report::operation_of(wake_up.stack.activity, {}).name == "exit"};
}

SleepKindPtr Wakers::kind_of(const lf_sleep& sleep, const Stack& stack, const WakerFacts* waker) {
  return intern(
      kind_of_sleep(activity_of(stack), sleep.kernel_state, TaskId::of(sleep.task), sleep.channel, waker));
}

std::shared_ptr<Wakers::Wait> Wakers::wait_of(const Interval& interval) const {
  const Holding& holding = interval.holding;
  const std::deque<Interval>& earlier = history_.of(identity_of(holding.task));
  // It may have been preempted between two tries.
  const auto last = std::find_if(earlier.rbegin(), earlier.rend(), [&](const Interval& each) {
    return each.holding.state == LF_SLEEPING || each.returned + LF_LONGEST_PAUSE_NS < interval.left;
  });
  const std::uint64_t longest_gap = LF_LONGEST_PAUSE_NS + (std::uint64_t{1} << interval.instant_bits);
  const bool is_retry = last != earlier.rend() && holding.state == LF_SLEEPING &&
                        (holding.awaited || holding.kind->is_retried()) &&
                        is_same_lock(holding, last->holding) && last->wait->ending != Ending::task &&
                        last->returned + longest_gap >= interval.left;
  return is_retry ? last->wait : std::make_shared<Wait>(Wait{interval.left});
}

Wakers::Interval Wakers::add(const ReportedSleep& sleep, Stack stack, std::optional<Awaited> awaited) {
  const lf_off_cpu_interval& raw = sleep.interval;
  auto wake_up = wake_ups_.extract(raw.tid);
  if (wake_up && wake_up.mapped().switches != raw.switches) wake_up = {};
  const Waking* by_task = wake_up && wake_up.mapped().ending == Ending::task ? &wake_up.mapped() : nullptr;
  const bool has_slept = raw.state == LF_SLEEPING,
             was_woken = raw.woken >= raw.left && raw.woken <= raw.returned;
  Interval interval{sleep.task,
                    raw.left,
                    !has_slept  ? raw.left
                    : was_woken ? raw.woken
                                : raw.returned,
                    raw.returned,
                    sleep.stack_pointer,
                    sleep.instant_bits,
                    raw.woken_state,
                    {raw.state, TaskId::of(sleep.task), std::move(awaited), std::move(stack)}};
  Holding& holding = interval.holding;
  const Identity identity = identity_of(holding.task);
  kernel_.cgroup_path(holding.task.cgroup);
  if (has_slept && !holding.awaited)
    holding.kind = kind_of(sleep, holding.stack, by_task ? &by_task->facts : nullptr);
  if (sleep.is_open && !was_woken) holding.sleep = raw.switches;

  if (wake_up && wake_up.mapped().has_gil_owner && holding.kind && holding.kind->lock())
    interval.owner = std::make_shared<const Waker>(wake_up.mapped().waker);
  if (!holding.stack || holding.stack->user_stack == 0) interval.stack_pointer = 0;

  Wait& wait = *(interval.wait = wait_of(interval));
  wait.end = interval.woken;
  wait.is_open = sleep.is_open && !was_woken;
  wait.ending = wake_up ? wake_up.mapped().ending : Ending::unknown;
  if (by_task) wait.waker = by_task->waker;
  if (by_task && (holding.awaited || (holding.kind && holding.kind->lock())))
    wait.waker->evidence = LF_BY_RELEASE;

  constexpr std::uint64_t shortest_idle_ns = 500'000;
  if (shallowest_.size() >= max_remembered) shallowest_.clear();
  if (holding.kind && holding.kind->idleness != Idleness::stalled &&
      interval.woken - interval.left >= shortest_idle_ns)
    shallowest_[identity] = std::max(shallowest_[identity], interval.stack_pointer);
  if (complete_since_.size() >= max_remembered) complete_since_.clear();
  complete_since_[identity] = sleep.complete_since;
  std::erase_if(instant_bits_until_, [&](const auto& each) { return each.first <= sleep.instant_bits; });
  instant_bits_until_.emplace_back(sleep.instant_bits, raw.returned);
  if (const auto oldest = history_.add(identity, interval))
    forgotten_until_ = std::max(forgotten_until_, oldest->returned);
  return interval;
}

void Wakers::add(const lf_running_stack& sample, Stack stack) {
  const TaskId task = TaskId::of(sample.task);
  complete_since_[identity_of(task)] = sample.complete_since;
  running_.add({task.pid, task.process_started}, {task, sample.time, std::move(stack)});
}

void Wakers::add(const Snapshot& snapshot) {
  clients_.clear();
  for (const Snapshot::Entry& entry : snapshot.entries) {
    if (entry.link.cause == Cause::idle)
      clients_[identity_of(entry.id)] = {entry.switches, entry.link.cause_object};
    if (entry.stack_pointer != 0 && is_lock_at_.size() < max_remembered)
      is_lock_at_[{identity_of(entry.id), entry.stack_pointer}] |= entry.link.awaited_lock() != nullptr;
    if (entry.next.empty()) continue;
    const Snapshot::Entry& holder = snapshot.entries[entry.next.front()];
    Waker waker{holder.id, entry.evidence, snapshot.taken_at, snapshot.taken_at};
    if (const NamedLock* lock = entry.link.awaited_lock(); lock && lock->id.kind != LockKind::runtime)
      waker.kind = intern({.what = entry.link.waits_for, .cause = Cause::lock, .is_followed = true});
    const auto known = complete_since_.try_emplace(identity_of(holder.id), snapshot.taken_at).first;
    waker.complete_since = known->second;
    waker.switches = holder.switches;
    if (holder.link.state == State::sleeping && holder.link.off_cpu_ns)
      waker.asleep_since = snapshot.taken_at - *holder.link.off_cpu_ns;
    named_.add(identity_of(entry.id), waker);
  }
}

SleepKindPtr Wakers::kind_of(const Interval& interval) const {
  const SleepKindPtr& kind = interval.holding.kind;
  // That is SQLite's, or a mutex that a waker had begun to wait for before it was followed.
  const Waker* named = kind && !kind->lock() ? named_in(interval, interval.woken) : nullptr;
  return named && named->kind ? named->kind : kind;
}

std::optional<bool> Wakers::is_lock_at(const TaskId& task, std::uint64_t stack_pointer) const {
  const auto found = is_lock_at_.find({identity_of(task), stack_pointer});
  return found != is_lock_at_.end() ? std::optional(found->second) : std::nullopt;
}

bool Wakers::is_deeper(const TaskId& task, std::uint64_t stack_pointer) const {
  // Less is the difference between two calls of the C library's. Much more is another stack.
  constexpr std::uint64_t least = 256, most = 1 << 20;
  const auto shallowest = shallowest_.find(identity_of(task));
  return shallowest != shallowest_.end() && stack_pointer != 0 &&
         shallowest->second - stack_pointer - least < most;
}

unsigned Wakers::instant_bits_since(std::uint64_t time) const {
  const auto most =
      std::ranges::find_if(instant_bits_until_, [&](const auto& each) { return each.second >= time; });
  return most != instant_bits_until_.end() ? most->first : 0;
}

std::vector<std::uint64_t> Wakers::instants(std::uint64_t begin, std::uint64_t end, std::size_t most) const {
  const unsigned bits = std::max<unsigned>(instant_bits_since(begin), std::bit_width((end - begin) / most));
  std::vector<std::uint64_t> times;
  for (std::uint64_t count = (begin >> bits) + 1; count <= end >> bits; ++count)
    times.push_back(count << bits);
  return times;
}

const Wakers::Interval* Wakers::interval_at(const TaskId& task, std::uint64_t time) const {
  const std::deque<Interval>& intervals = history_.of(identity_of(task));
  const auto interval = std::ranges::lower_bound(intervals, time, {}, &Interval::returned);
  return interval != intervals.end() && interval->left < time ? &*interval : nullptr;
}

const Wakers::Waker* Wakers::waker_of(const Interval& sleep, std::uint64_t time) const {
  const SleepKindPtr& kind = sleep.holding.kind;
  if (!sleep.holding.awaited && (!kind || !(kind->is_followed || kind->awaits_request))) return nullptr;
  return sleep.owner ? sleep.owner.get() : sleep.wait->waker ? &*sleep.wait->waker : named_in(sleep, time);
}

const Wakers::Waker* Wakers::named_in(const Interval& sleep, std::uint64_t time) const {
  const Wait& wait = *sleep.wait;
  // The last snapshot comes a moment after the end of the run.
  const Waker* nearest = nullptr;
  for (const Waker& named : named_.of(identity_of(sleep.holding.task))) {
    if (named.time >= wait.begin && (named.time <= wait.end || wait.is_open) &&
        (!nearest || distance(named.time, time) < distance(nearest->time, time)))
      nearest = &named;
  }
  return nearest;
}

/// A lock's waker may itself have got it only after `time`. Then whoever woke that one had it before.
const Wakers::Waker* Wakers::holder_of(const Interval& sleep, std::uint64_t time) const {
  constexpr std::size_t longest_queue = 256, max_intervals_passed = 64;
  const Waker* waker = waker_of(sleep, time);
  for (std::size_t passed = 0; waker && waker->evidence != LF_BY_OWNER && passed < longest_queue; ++passed) {
    const std::deque<Interval>& intervals = history_.of(identity_of(waker->task));
    const auto first = std::ranges::lower_bound(intervals, time, {}, &Interval::woken),
               last = first + std::min<std::ptrdiff_t>(intervals.end() - first, max_intervals_passed);
    const auto queued = std::find_if(first, last, [&](const Interval& each) {
      return each.wait->end < waker->time && is_same_lock(each.holding, sleep.holding);
    });
    if (queued == last) break;
    const Waker* earlier = waker_of(*queued, time);
    if (earlier && identity_of(earlier->task) == identity_of(sleep.holding.task)) break;
    waker = earlier;
  }
  return waker && waker->task.started <= time ? waker : nullptr;
}

const Wakers::RunningSample* Wakers::sample_near(const TaskId& task, bool of_others, std::uint64_t time,
                                                 const Wait& within) const {
  constexpr std::ptrdiff_t reach = 64;
  const std::deque<RunningSample>& samples = running_.of({task.pid, task.process_started});
  const auto next =
      std::ranges::partition_point(samples, [&](const RunningSample& each) { return each.time < time; });
  const RunningSample* nearest = nullptr;
  for (auto each = next - std::min(next - samples.begin(), reach);
       each != next + std::min(samples.end() - next, reach); ++each) {
    if ((identity_of(each->task) != identity_of(task)) == of_others && each->time >= within.begin &&
        each->time <= within.end && (!nearest || distance(each->time, time) < distance(nearest->time, time)))
      nearest = &*each;
  }
  return nearest;
}

Holding Wakers::holding_in(const Interval& interval, std::uint64_t time) const {
  Holding holding = interval.holding;
  if (time > interval.woken) return {interval.woken_state, holding.task, {}, holding.stack};
  holding.kind = kind_of(interval);
  if (!holding.kind) return holding;
  if (holding.kind->is(Meaning::lock_or_idle) && is_lock_at(holding.task, interval.stack_pointer) != true)
    holding.kind = intern(holding.kind->as_condition());
  if (!holding.kind->awaits_request) return holding;

  SleepKind idle{
      .cause = Cause::idle, .cause_object = holding.kind->cause_object, .idleness = Idleness::idle};
  const auto found = clients_.find(identity_of(holding.task));
  if (const std::optional<Waker>& client = interval.wait->waker) {
    idle.cause_object = formatted("{}[{}]", client->task.process_comm.data(), client->task.pid);
  } else if (found != clients_.end() && found->second.first == holding.sleep &&
             !found->second.second.empty()) {
    idle.cause_object = found->second.second;
  }
  holding.kind = intern(std::move(idle));
  holding.sleep.reset();
  return holding;
}

/// A waker with no sleep at that instant was on a CPU, provided that its sleep would have been reported.
Holding Wakers::holding_without_sleep(const Waker& waker, std::uint64_t instant, const Wait& within) const {
  const bool is_sampled = instant > forgotten_until_ &&
                          std::countr_zero(instant) >= static_cast<int>(instant_bits_since(instant));
  if (is_sampled && instant >= waker.complete_since && waker.task.one_of_threads == 0) {
    const RunningSample* sample = sample_near(waker.task, false, instant, within);
    return {LF_RUNNING, waker.task, {}, sample ? sample->stack : nullptr};
  }
  Holding holding{LF_SLEEPING, waker.task};
  holding.is_unseen = waker.task.one_of_threads == 0;
  if (instant >= waker.asleep_since) holding.sleep = waker.switches;
  return holding;
}

Wakers::Links Wakers::behind(const Interval& sleep, std::uint64_t instant) const {
  Links links;
  for (const Interval* last = &sleep; last && links.size() < longest_chain;) {
    const Waker* waker = holder_of(*last, instant);
    if (!waker) break;
    const auto is_it = [&](const auto& link) {
      return identity_of(link.first.task) == identity_of(waker->task);
    };
    // Only a snapshot, which is of one moment, can show a deadlock.
    const bool may_close_cycle = waker->evidence == LF_BY_OWNER && last->wait->is_open && !last->owner;
    if (std::ranges::any_of(links, is_it)) {
      if (may_close_cycle) links.emplace_back(Holding{LF_CYCLE, waker->task}, LF_BY_OWNER);
      break;
    }
    if (identity_of(waker->task) == identity_of(sleep.holding.task) && !may_close_cycle) break;

    const Wait& wait = *last->wait;
    const Interval* away = interval_at(waker->task, instant);
    // A GIL's owner may have got it only during the try.
    if (last->owner && away && instant <= away->woken && is_same_lock(away->holding, last->holding)) break;
    const Holding holding = away ? holding_in(*away, instant) : holding_without_sleep(*waker, instant, wait);
    links.emplace_back(holding, waker->evidence);
    last = away && holding.state == LF_SLEEPING && (!holding.kind || holding.kind->cause != Cause::idle)
               ? away
               : nullptr;
    if (!holding.kind || !holding.kind->is(Meaning::other_threads)) continue;
    if (const RunningSample* runner = sample_near(waker->task, true, instant, wait))
      links.emplace_back(Holding{LF_RUNNING, runner->task, {}, runner->stack}, LF_BY_STACK);
    break;
  }
  return links;
}

bool Wakers::may_extend(const Holding& holding) const {
  if (holding.state != LF_SLEEPING || holding.awaited || !holding.stack || history_.is_empty()) return false;
  const Cause cause = activity_of(holding.stack).cause;
  return cause == Cause::pipe || cause == Cause::peer || cause == Cause::network || cause == Cause::child ||
         cause == Cause::journal || cause == Cause::work || cause == Cause::other;
}

bool Wakers::awaits_end(const Attribution& attribution) const {
  const Holding& last = attribution.holder.last();
  const std::deque<Interval>& intervals = history_.of(identity_of(last.task));
  return last.sleep && !last.kind && may_extend(last) &&
         (intervals.empty() || intervals.back().returned < attribution.weight.end);
}

void Wakers::extend(const Attribution& attribution, std::vector<Attribution>& parts) const {
  constexpr std::size_t most = 32;
  const Holding& last = attribution.holder.last();
  const Weight& weight = attribution.weight;
  std::map<HoldingChain, std::size_t> counts;
  std::size_t all = 0;
  const auto add = [&](const Interval* sleep, std::uint64_t instant) {
    if (!sleep || instant > sleep->woken || !sleep->holding.kind) return;
    HoldingChain chain = attribution.holder;
    (chain.beyond.empty() ? static_cast<Holding&>(chain) : chain.beyond.back().first).kind =
        holding_in(*sleep, instant).kind;
    for (auto& link : sleep->holding.kind->awaits_request ? Links{} : behind(*sleep, instant)) {
      const auto is_it = [&](const auto& earlier) { return earlier.first.task == link.first.task; };
      if (link.first.task == chain.task || std::ranges::any_of(chain.beyond, is_it)) break;
      chain.beyond.push_back(std::move(link));
    }
    ++counts[std::move(chain)];
    ++all;
  };
  if (may_extend(last)) {
    for (const std::uint64_t instant : instants(weight.begin, weight.end, most))
      add(interval_at(last.task, instant), instant);
    // A sample of a lock mostly falls between two instants.
    if (const Interval* sleep = all == 0 ? interval_at(last.task, weight.end) : nullptr) {
      const std::vector<std::uint64_t> near = instants(sleep->left, sleep->woken, most);
      if (!near.empty())
        add(sleep,
            std::ranges::min(near, {}, [&](std::uint64_t each) { return distance(each, weight.end); }));
    }
  }
  if (all == 0) return parts.push_back(attribution);
  for (auto& [chain, count] : counts)
    parts.push_back({attribution.lock, chain, attribution.evidence, weight * (1.0 * count / all)});
}

}  // namespace lockfilter::stalls
