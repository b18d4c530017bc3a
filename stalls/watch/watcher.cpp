#include "stalls/watch/watcher.hpp"

#include <malloc.h>
#include <unistd.h>

#include "filter/attach/user_memory.hpp"
#include "kallsyms/features.hpp"
#include "kernel/clock.hpp"
#include "kernel/members.hpp"
#include "stalls/kinds/kinds.hpp"
#include "stalls/output/loss_text.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::stalls::watch {
namespace {

using kernel::monotonic_time;

constexpr std::uint64_t millisecond = 1'000'000, second = 1000 * millisecond;
/// A wait that lasts longer is a hang, of which more samples tell no more. Only scans keep track of it then.
constexpr std::uint64_t longest_following = 10 * second;
/// The attributor is started anew after this, which bounds its memory.
constexpr std::uint64_t longest_session = 20 * second;
/// Attaching right after detaching waits for grace periods, so stalls in quick succession would get no
/// samples.
constexpr std::uint64_t hooks_outlive_need_by = 250 * millisecond;

std::uint64_t between_scans(std::uint64_t over_ns) { return std::min(over_ns / 2, second); }

/// A shorter one cannot be long by the next scan.
std::uint64_t least_sleep(std::uint64_t over_ns) { return over_ns - between_scans(over_ns); }

/// While there is a wait to follow.
std::uint64_t between_steps(std::uint64_t over_ns) { return std::min(over_ns / 10, 50 * millisecond); }

/// Our helper threads are there to get stuck.
bool is_ours(const lf_wait_total& wait) { return wait.waiter.pid == static_cast<std::uint32_t>(::getpid()); }

const LiveMachine& with_addresses(const LiveMachine& machine) {
  snapshot::require_addresses(machine);
  return machine;
}

}  // namespace

Watcher::Watcher(const sample::Options& options)
    : over_ns_(options.over.count()),
      probes_(std::make_shared<sample::Probes>(options)),
      machine_(with_addresses(*probes_->machine)),
      first_kernel_(std::in_place, machine_),
      target_(options.target, machine_),
      kernel_reader_(machine_.kernel().types(), target_),
      tasks_(machine_, target_, least_sleep(over_ns_), options.share),
      scanner_(machine_, kernel_reader_, least_sleep(over_ns_),
               [this]() -> KernelFacts& { return *kernel(); }),
      first_looks_(over_ns_, scanner_,
                   [this](std::vector<Address> tasks) { return find_waits(std::move(tasks)); }),
      hooks_(probes_),
      incidents_(over_ns_),
      storms_(options.share),
      warnings_(probes_->selection->warnings) {
  kernel_reader_.load();
  kernel_reader_.use_addresses_of(machine_);
  hooks_.attach_timers();
  first_kernel_->list_static_locks();  // There is no time for that in a stall.
  for (std::string& warning : machine_.warnings()) add_once(warnings_, std::move(warning));
  if (machine_.pid_namespace().address != 0)
    warnings_.emplace_back(
        "tasks outside this PID namespace are not watched; run in the host's namespace to see them");
  for (const std::string& warning : warnings_about(snapshot::all_readers(), machine_)) warn(warning);
  for (const pid_t pid : options.target.processes) first_kernel_->check_for_go(pid, 0);
  for (const std::string& warning : first_kernel_->warnings()) warn(warning);
  if (!machine_.user_memory().can_read())
    warn(
        "waits for mutexes in user space are not seen, as this kernel does not let BPF read processes' "
        "pages");
  if (!has(machine_.kernel().types(), kallsyms::Feature::group_scheduling))
    warn("this kernel lacks CONFIG_FAIR_GROUP_SCHED, so a wait counts only from the scan that finds it");
  ::malloc_trim(0);
}

void Watcher::warn(const std::string& warning) {
  constexpr std::size_t max_remembered = 1000;
  incidents_.add_warning(warning);
  if (past_warnings_.size() >= max_remembered) past_warnings_.clear();
  if (past_warnings_.insert(warning).second) warnings_.push_back(warning);
}

void Watcher::follow_modules(std::uint64_t now) {
  if (machine_.has_new_symbols()) {
    take_in_waits(true);
    sleep();
    first_kernel_.reset();
    machine_.use_new_symbols();
    first_kernel_.emplace(machine_);
    tasks_.use_symbols_of(machine_);
    next_snapshot_of_hangs_ = 0;
  }
  // A change while the symbols are being read is taken in after them.
  if (machine_.is_reading_symbols()) return;
  if (modules_.have_changed()) machine_.start_rereading_symbols();
  if (now < next_module_check_) return;
  modules_.check();
  next_module_check_ = now + second;
}

const std::shared_ptr<sample::LiveKernel>& Watcher::kernel() {
  if (!kernel_) kernel_ = first_kernel_->renewed();
  return kernel_;
}

bool Watcher::is_followed(const Waiter& waiter, std::uint64_t now) const {
  return now < waiter.found + over_ns_ + longest_following;
}

bool Watcher::needs_hooks(std::uint64_t now) {
  return std::ranges::any_of(scanner_.waiters(), [&](const auto& entry) {
    const Waiter& waiter = entry.second;
    return waiter.kind == Waiter::Kind::lock && is_followed(waiter, now) &&
           now - waiter.began >= between_scans(over_ns_) / 2;
  });
}

void Watcher::scan(std::uint64_t now) {
  if (const std::uint64_t gap_ns = now - scanned_at_;
      scanned_at_ != 0 && gap_ns > std::max(over_ns_, 2 * longest_gap_ns_)) {
    longest_gap_ns_ = gap_ns;
    warnings_.push_back(warning_about_late_scan(gap_ns));
  }
  scanned_at_ = now;
  next_scan_ = std::max(next_scan_ + between_scans(over_ns_), now + between_scans(over_ns_) / 2);
  for (const lf_scanned_task& idle : scanner_.update(tasks_.scan())) tasks_.set_idle(idle);
  for (const std::uint32_t tid : tasks_.frequent_waiters()) storms_.suspect(tid, now);
  ++health_.scans;
  if (tasks_.turns() > 1) warn(warning_about_slow_scans(tasks_.turns() * between_scans(over_ns_), over_ns_));
  if (scanner_.has_missed_futex()) warn(std::string(snapshot::unreadable_futex));
}

void Watcher::check_waiters() {
  const std::uint64_t start = monotonic_time();
  if (start >= next_scan_) scan(start);
  const std::uint64_t now = monotonic_time();
  Waiters& waiters = scanner_.waiters();
  for (auto waiter = waiters.begin(); waiter != waiters.end();)
    waiter = is_followed(waiter->second, now) && !scanner_.still_waits(waiter->second) ? waiters.erase(waiter)
                                                                                       : std::next(waiter);
  first_looks_.update(now, session_.has_value());
  // With thousands of waiters this takes a while, and a snapshot must still get on.
  const std::uint64_t end = monotonic_time();
  next_check_ = end + std::max(between_steps(over_ns_), 2 * (end - start));
}

std::vector<IncidentVersion> Watcher::step() {
  try {
    follow_modules(monotonic_time());
    check_waiters();
    follow(monotonic_time());
  } catch (const std::exception& error) {
    ++health_.errors;
    warn(formatted("a wait may have been missed: {}", error.what()));
    sleep();
    probes_->take_long_spin();  // Or it would try to wake for that one for ever.
    next_wake_ = next_snapshot_ = monotonic_time() + second;
  }
  return incidents_.take_due(monotonic_time());
}

void Watcher::follow(std::uint64_t now) {
  const Waiters& waiters = scanner_.waiters();
  if (session_ && now - woke_at_ >= longest_session + over_ns_) {
    take_in_waits(true);
    sleep();
  }
  listen_to_timers(now);
  if (needs_hooks(now)) keeps_hooks_until_ = now + hooks_outlive_need_by;
  const bool keeps_hooks = now < keeps_hooks_until_ || storms_.wants_hooks(now) || probes_->has_long_spin();
  if (!session_ && now >= next_wake_ && keeps_hooks) wake(now);
  if (session_) {
    adopt_spinners();
    session_->collect_now();
  }
  update_snapshot(monotonic_time());
  take_in_waits(false);
  take_in_first_looks(false);

  const bool has_any_to_follow =
      std::ranges::any_of(waiters, [&](const auto& entry) { return is_followed(entry.second, now); });
  // A waiter that has been woken is no longer among those, and has yet to end its wait.
  const bool awaits_an_end =
      session_ && std::ranges::any_of(incidents_.waiting(), [&](auto tid) { return !waiters.contains(tid); });
  // Sleep would forget when a spin began, so it is given the time to prove long.
  const bool awaits_a_spin =
      session_ && probes_->may_spin() && monotonic_time() < needed_hooks_at_ + over_ns_;
  if (keeps_hooks || awaits_an_end) needed_hooks_at_ = now;
  if (!keeps_hooks && !awaits_an_end && !awaits_a_spin && (wants_hooks_ || (kernel_ && !has_any_to_follow))) {
    take_in_waits(true);
    sleep();
  }
}

void Watcher::listen_to_timers(std::uint64_t now) {
  if (!session_ && !hooks_.has_only_timers()) return;
  if (const std::uint32_t tid = probes_->take_frequent_spinner()) storms_.suspect(tid, now);
  if (!session_) return probes_->tend_slow_timers();
  // If the spinner has gone to sleep, a scan can take as long as --over to find it.
  if (probes_->take_long_spin()) keeps_hooks_until_ = now + std::max(hooks_outlive_need_by, over_ns_);
}

void Watcher::measure_storms(bool is_last_time) {
  const std::uint64_t now = monotonic_time(), length = now - measured_until_;
  if (probes_->options.share == 0 ||
      length < (is_last_time ? StormMeter::window_ns / 2 : StormMeter::window_ns))
    return;
  std::vector<lf_wait_total> sums = session_->take_short_waits();
  std::erase_if(sums, is_ours);
  sums = storms_.worth_explaining(std::move(sums), length);
  const std::uint64_t begin = std::exchange(measured_until_, now);
  for (ExplainedWait& sum : storms_.add(session_->explain_sums(sums, begin, now), begin, now))
    incidents_.add(std::move(sum));
}

void Watcher::wake(std::uint64_t now) {
  wants_hooks_ = true;
  modules_.check();
  if (!hooks_.attach(std::chrono::nanoseconds(between_steps(over_ns_)))) return;
  ++health_.wakeups;
  woke_at_ = now;
  adopted_spinners_at_ = 0;
  losses_so_far_ = {};
  session_.emplace(probes_, kernel()).start();
  measured_until_ = monotonic_time();
}

/// The tracepoints miss those that began earlier.
void Watcher::adopt_spinners() {
  for (auto& [tid, waiter] : scanner_.waiters()) {
    if (waiter.spin && waiter.found > adopted_spinners_at_ && scanner_.still_waits(waiter))
      probes_->add(*waiter.spin);
  }
  adopted_spinners_at_ = monotonic_time();
}

Snapshot Watcher::find_waits(std::vector<Address> tasks) {
  snapshot::TaskTable table(machine_, kernel_reader_, *kernel(), kernel()->object_names(),
                            snapshot::Delay::none, {}, {.chosen = std::move(tasks)});
  return snapshot::find_waits(table);
}

void Watcher::take_snapshot() {
  const auto meanwhile = [this] {
    if (session_) probes_->drain();
    if (monotonic_time() >= next_check_) check_waiters();
  };
  snapshot::TaskTable table(machine_, kernel_reader_, *kernel(), kernel()->object_names(),
                            snapshot::Delay::none, std::move(earlier_snapshot_), {.meanwhile = meanwhile});
  table.devices = std::exchange(slow_devices_, {});
  snapshot_ = std::make_shared<const Snapshot>(snapshot::take_snapshot(table));
  earlier_snapshot_ = std::move(table.for_next_snapshot);
  if (session_) session_->add_usage(*snapshot_);
}

void Watcher::update_snapshot(std::uint64_t now) {
  Waiters& waiters = scanner_.waiters();
  std::map<std::uint32_t, std::uint64_t> began;
  bool is_due = false;
  std::uint64_t youngest_ns = UINT64_MAX;
  for (const auto& [tid, waiter] : waiters) {
    if (waiter.spin || now - waiter.began < over_ns_) continue;
    began[tid] = waiter.began;
    youngest_ns = std::min(youngest_ns, now - waiter.found);
    // A hang can pass to another holder, so it is still checked now and then.
    is_due |= is_followed(waiter, now) ? !waiter.is_in_snapshot || now >= snapshot_taken_at_ + second
                                       : now >= next_snapshot_of_hangs_;
  }
  if (session_) slow_devices_.merge(session_->take_slow_devices());
  is_due |= !slow_devices_.empty() && now >= snapshot_taken_at_ + second && incidents_.count() > 0;
  if (!is_due || now < next_snapshot_) return;

  take_snapshot();
  // What the snapshot has found of a task that has run since is of another wait.
  std::erase_if(began, [&](const auto& entry) {
    const auto waiter = waiters.find(entry.first);
    return waiter == waiters.end() || waiter->second.began != entry.second ||
           !scanner_.still_waits(waiter->second);
  });
  for (ExplainedWait& wait : explain_each(began, *snapshot_, now)) {
    waiters.at(wait.victim.tid).is_in_snapshot = true;
    began.erase(wait.victim.tid);
    add(std::move(wait));
  }
  // The rest only had words of an earlier wait on their stacks, unless they are between two attempts.
  for (const auto& [tid, since] : began) {
    Waiter& waiter = waiters.at(tid);
    if (waiter.attempt) continue;
    waiter.is_in_snapshot = true;
    first_looks_.settle(tid, since, now);
    if (waiter.kind != Waiter::Kind::lock && !incidents_.is_waiting(tid))
      tasks_.set_idle(waiters.extract(tid).mapped().task);
  }
  for (const std::string& warning : snapshot_->warnings) warn(warning);
  snapshot_taken_at_ = monotonic_time();
  next_snapshot_ = snapshot_taken_at_ + std::min(2 * (snapshot_taken_at_ - now), over_ns_ / 4);
  next_snapshot_of_hangs_ = snapshot_taken_at_ + std::clamp(youngest_ns / 2, longest_following, 60 * second);
}

void Watcher::take_in_waits(bool is_last_time) {
  const std::uint64_t now = monotonic_time();
  const Waiters& waiters = scanner_.waiters();
  std::set<std::uint32_t> unfinished_tids;
  if (session_) {
    // In this order, a wait that ends meanwhile is in one list or both.
    std::vector<lf_wait_total> unfinished = session_->unfinished_waits();
    session_->collect_now();
    const std::vector<lf_wait_total> ended = session_->take_ended_waits();
    for (const lf_wait_total& wait : unfinished) unfinished_tids.insert(wait.waiter.tid);
    std::erase_if(unfinished, [&](const lf_wait_total& wait) {
      const auto is_its_end = [&](const lf_wait_total& end) {
        return end.tid == wait.tid && end.end >= wait.end - wait.total;
      };
      const bool is_due = is_last_time || now >= next_explanation_ || !incidents_.is_waiting(wait.waiter.tid);
      return !is_due || wait.waiter.tid == 0 || std::ranges::any_of(ended, is_its_end);
    });
    if (now >= next_explanation_) next_explanation_ = now + second / 2;
    add(ended, true);
    add(unfinished, false);
    measure_storms(is_last_time);

    const Losses losses = probes_->losses();
    incidents_.add_losses(losses - losses_so_far_);
    health_.losses += losses - losses_so_far_;
    losses_so_far_ = losses;
  }
  for (const std::uint32_t tid : incidents_.waiting()) {
    const auto waiter = waiters.find(tid);
    const bool goes_on =
        unfinished_tids.contains(tid) || (waiter != waiters.end() && waiter->second.is_in_snapshot);
    goes_on ? incidents_.extend(tid, now) : incidents_.end(tid);
  }
  if (!kernel_ || incidents_.count() == 0) return;
  for (const std::string& warning : kernel_->user_stacks().warnings()) warn(warning);
}

void Watcher::add(std::vector<lf_wait_total> long_waits, bool are_over) {
  std::erase_if(long_waits, is_ours);
  if (long_waits.empty() || !session_) return;
  for (ExplainedWait& wait : session_->explain(long_waits, snapshot_)) {
    wait.is_over = are_over;
    add(std::move(wait));
  }
}

void Watcher::add(ExplainedWait wait) {
  first_looks_.settle(wait.victim.tid, wait.began, wait.ended);
  incidents_.add(std::move(wait));
}

void Watcher::take_in_first_looks(bool is_last_call) {
  const FirstLooks::Ended ended = first_looks_.take_ended(is_last_call);
  for (const ExplainedWait& wait : ended.waits) incidents_.add_stand_in(wait);
  const Losses losses{.untimed_waits = ended.lost};
  incidents_.add_losses(losses);
  health_.losses += losses;
}

void Watcher::sleep() {
  session_.reset();
  if (std::exchange(wants_hooks_, false)) hooks_.detach();
  slow_devices_.clear();
  snapshot_.reset();
  kernel_.reset();
  ::malloc_trim(0);
}

std::chrono::milliseconds Watcher::pause() const {
  const std::uint64_t now = monotonic_time();
  std::uint64_t pause = next_scan_ - std::min(now, next_scan_);
  if (wants_hooks_ && !session_) return {};  // Hooks::attach() does the waiting.
  const auto& waiters = scanner_.waiters();
  if (wants_hooks_ ||
      std::ranges::any_of(waiters, [&](const auto& entry) { return is_followed(entry.second, now); }))
    pause = std::min(pause, between_steps(over_ns_));
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::nanoseconds(pause));
}

std::vector<IncidentVersion> Watcher::finish() {
  take_in_waits(true);
  take_in_first_looks(true);
  return incidents_.take_due(monotonic_time(), /*is_last_call=*/true);
}

Watcher::Health Watcher::health() const {
  Health health = health_;
  health.is_awake = wants_hooks_;
  health.incidents_under_way = incidents_.count();
  return health;
}

}  // namespace lockfilter::stalls::watch
