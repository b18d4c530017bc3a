#include "stalls/sample/session.hpp"

#include "base/vectors.hpp"
#include "kernel/clock.hpp"
#include "kernel/event_loop.hpp"
#include "kernel/members.hpp"
#include "stalls/output/loss_text.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::stalls::sample {
namespace {

using namespace std::chrono_literals;

constexpr auto while_timers_are_fast = 50ms, while_idle = 1000ms;
constexpr std::chrono::nanoseconds between_readings_of_totals = 500ms, history_outlives_need_by = 2s;
/// At the end, for a holder that only its release can name.
constexpr auto timeout_for_holders = 500ms;

bool has_stuck_wait(std::span<const lf_wait_total> unfinished) {
  return std::ranges::any_of(unfinished,
                             [](const lf_wait_total& wait) { return wait.longest >= stuck_after_ns; });
}

/// Adds the target's tasks that are stuck in other waits than the `counted` ones.
void add_stuck_tasks(Report& findings, const Snapshot& snapshot, std::span<const lf_wait_total> counted) {
  std::set<std::pair<std::uint32_t, std::uint64_t>> tasks;
  for (const lf_wait_total& wait : counted) tasks.emplace(wait.waiter.tid, wait.waiter.started);
  const auto is_left = [&](const Snapshot::Entry& entry) {
    // The sleeps have the ordinary waits, with all their length.
    return entry.is_victim && !tasks.contains(entry.link.task.identity()) &&
           !(findings.times && entry.is_in_ordinary_sleep);
  };
  if (std::ranges::none_of(snapshot.entries, is_left)) return;
  const auto rest = std::make_shared<Snapshot>(snapshot);
  for (Snapshot::Entry& entry : rest->entries) entry.is_victim = is_left(entry);
  findings.stuck = find_stuck(rest);

  // Only the part of each wait that fell in the run.
  for (Stuck& root : findings.stuck) {
    root.chain.wait_ns = 0;
    for (const std::size_t victim : root.victims)
      root.chain.wait_ns +=
          std::min(snapshot.entries[victim].link.off_cpu_ns.value_or(0), findings.duration_ns);
  }
}

}  // namespace

Session::Session(const std::shared_ptr<Probes>& probes)
    : Session(probes, std::make_shared<LiveKernel>(*probes->machine)) {
  probes->attach();
}

Session::Session(std::shared_ptr<Probes> probes, std::shared_ptr<LiveKernel> kernel)
    : probes_(std::move(probes)), kernel_(std::move(kernel)) {
  for (std::string& warning : probes_->machine->warnings()) add_once(warnings_, std::move(warning));
  if (kernel_->functions().empty()) {
    warn(
        "the kernel hides its addresses, so functions and static locks have no names, and waits that have "
        "already begun are left out; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
  }
  if (probes_->machine->pid_namespace().address != 0) {
    warn(
        "tasks outside this PID namespace have the number 0; the waits that they began earlier are left out, "
        "and those that never wake have no stack; run in the host's namespace to see them");
  }
}

void Session::start() {
  probes_->start(kernel_->user_stacks(), [this](Message report) {
    if (auto* sleep = std::get_if<ReportedSleep>(&report)) check_for_go(*sleep);
    attributor_.add(report);
  });
}

/// Go's threads park wherever their scheduler happens to be, so their depth says nothing.
void Session::check_for_go(ReportedSleep& sleep) {
  const bool is_futex = report::operation_of(sleep.interval.stack.activity, {}).name == "futex";
  if (sleep.is_target && is_futex && kernel_->check_for_go(sleep.task.pid, sleep.task.process_started))
    sleep.stack_pointer = 0;
}

// In this order, a slot that is reported meanwhile is not counted twice.
void Session::drain_with_totals() {
  const std::vector<lf_wait_total> readings = probes_->read_totals();
  probes_->drain();
  for (const lf_wait_total& reading : readings) attributor_.add_reading(reading);
  totals_read_at_ = kernel::monotonic_time();
}

/// The waits that go on as of `time` or later, including those that are between two tries.
std::vector<lf_wait_total> Session::unfinished_waits(std::uint64_t time) {
  std::vector<lf_wait_total> unfinished = probes_->unfinished_waits();
  probes_->drain();
  std::ranges::copy(attributor_.between_retries(unfinished, time), std::back_inserter(unfinished));
  return unfinished;
}

void Session::use(std::shared_ptr<const Snapshot> latest) {
  probes_->drain();  // A holder that let go before the snapshot is not the one that it found.
  snapshot_ = std::move(latest);
  attributor_.use(snapshot_);
}

std::set<int> Session::collect(std::vector<int> fds) {
  probes_->tend_timers();  // Whoever emptied the ring last may have taken in an alarm, which comes only once.
  // The ring counts as readable whenever it has anything in it, so it is watched only while little comes.
  const bool is_idle = !probes_->are_timers_fast();
  if (is_idle) fds.push_back(probes_->alarm_fd());
  std::set<int> readable = kernel::await_readable(
      fds, is_idle && !settings_.accounts_for_time ? while_idle : while_timers_are_fast);
  const bool was_roused = readable.erase(probes_->alarm_fd()) > 0;
  collect_now();
  // Waits of other tasks than the target's fill the ring too, and must not keep us spinning.
  if (was_roused && !probes_->are_timers_fast()) kernel::await_readable({}, 1ms);
  return readable;
}

void Session::collect_now() {
  probes_->tend_timers();
  const std::uint64_t now = kernel::monotonic_time();
  if (now - totals_read_at_ >= static_cast<std::uint64_t>(between_readings_of_totals.count())) {
    drain_with_totals();
    if (attributor_.has_holders_to_follow()) {
      probes_->fetch_stacks();
      attributor_.follow_holders();
    }
  } else {
    probes_->drain();
  }
  probes_->mark_idle_futexes(kernel_->take_futex_verdicts());
  const std::uint64_t timeout = history_outlives_need_by.count() + 2 * settings_.period;
  if (probes_->keeps_history() && now >= attributor_.last_unnamed_sample() + timeout) {
    probes_->stop_keeping_history();
    attributor_.give_up_on_releases();
  }
  if (attributor_.awaits_retries() && !options_.stays_loaded) unfinished_waits(now);
  if (attributor_.wants_stacks()) probes_->fetch_stacks();
  if (settings_.follows_wakers) probes_->tend_instants();
  if (const auto warning = spinlock_hooks_.tend(now)) warn(*warning);
  if (settings_.follows_wakers) follow_long_sleeps();
}

void Session::follow_long_sleeps() {
  if (settings_.accounts_for_time) wants_snapshot_ |= long_sleeps_.look();
  slow_devices_.merge(take_slow_devices());
  if ((!wants_snapshot_ && slow_devices_.empty()) || !takes_snapshots_ || !snapshots_.is_due() ||
      kernel_->functions().empty())
    return;
  wants_snapshot_ = false;
  try {
    load_reader();
    snapshots_.run([this] {
      const auto snapshot = take_snapshot(snapshot::Delay::none);
      attributor_.add(*snapshot);
      if (settings_.accounts_for_time) long_sleeps_.follow(*snapshot);
    });
  } catch (const Error& error) {
    takes_snapshots_ = false;
    warn(formatted("a waker is followed only once it has ended a wait: {}", error.what()));
  }
}

/// Most runs need no snapshot, so why's programs are loaded only now. It throws if that has to wait for a
/// lock.
void Session::load_reader() {
  if (reader_) return;
  const LiveMachine& machine = *probes_->machine;
  const auto reader = reader_loader_.try_call(
      [types = machine.kernel().types().without_caches(), target = probes_->target()] {
        auto loaded = std::make_shared<snapshot::BpfReader>(types, target);
        loaded->load();
        return loaded;
      });
  if (!reader) throw Error(ErrorKind::failure, "loading BPF waits for a lock");
  reader_ = *reader;
  reader_->use_addresses_of(machine);
}

std::shared_ptr<const Snapshot> Session::take_snapshot(snapshot::Delay delay) {
  load_reader();
  snapshot::TaskTable table(
      *probes_->machine, *reader_, *kernel_, kernel_->object_names(), delay,
      {.bytes_moved = std::move(earlier_snapshot_.bytes_moved), .taken_at = earlier_snapshot_.taken_at});
  table.devices = std::exchange(slow_devices_, {});
  table.has_named_target = settings_.accounts_for_time != 0;
  auto taken = std::make_shared<const Snapshot>(snapshot::take_snapshot(table));
  earlier_snapshot_ = std::move(table.for_next_snapshot);
  add_usage(*taken);
  return taken;
}

/// Samples follow a chain only to holders that name themselves in time, and to wakers that have woken. For
/// tasks that still wait as a run ends, blame takes the snapshot that why does.
bool Session::needs_last_snapshot(std::span<const ReportedSleep> open) {
  if (has_stuck_wait(unfinished_at_stop_)) return true;
  if (!settings_.accounts_for_time) return !is_narrowed();
  std::uint64_t in_waits = 0;
  for (const lf_times& part : probes_->times()) in_waits += part.in_waits;
  const bool has_locks = !is_negligible(in_waits, 0, probes_->control().stopped - probes_->control().started);
  // A throttled writer may be between two of its short sleeps.
  return (!is_narrowed() && attributor_.has_slept_for(Cause::dirty_throttle)) ||
         std::ranges::any_of(open, [&](const ReportedSleep& sleep) {
           const SleepKindPtr kind = sleep.is_target ? attributor_.kind_of(sleep) : nullptr;
           if (!kind) return false;
           if (kind->is_retried() && (kind->idleness == Idleness::stalled || kind->may_be_java_lock()))
             return true;
           if (is_narrowed()) return false;
           if (kind->cause == Cause::dirty_throttle) return true;
           const bool has_peer = kind->may_lead_out_of_process() || kind->cause == Cause::child;
           return sleep.interval.returned - sleep.interval.left >= stuck_after_ns &&
                  (lf_is_blocked(sleep.kernel_state) || kind->cause == Cause::fuse ||
                   (has_peer &&
                    (kind->idleness == Idleness::stalled || !has_locks || !options_.target.threads.empty())));
         });
}

void Session::stop() {
  probes_->stop();
  auto open_times = settings_.follows_wakers ? probes_->open_times() : std::vector<lf_open_time>{};
  open_times_at_stop_ = transformed(open_times, &lf_open_time::times);
  unfinished_at_stop_ = unfinished_waits(probes_->control().stopped);
  has_unfinished_to_show_ = options_.over.count() > 0;
  drain_with_totals();
  std::vector<ReportedSleep> open = long_sleeps_.with_stacks(std::exchange(open_times, {}));
  for (ReportedSleep& sleep : open) check_for_go(sleep);
  probes_->fetch_stacks();
  const auto deadline = std::chrono::steady_clock::now() + timeout_for_holders;
  while (attributor_.awaits_release(unfinished_at_stop_) && std::chrono::steady_clock::now() < deadline) {
    kernel::await_readable({}, 5ms);
    probes_->drain();
  }
  slow_devices_.merge(take_slow_devices());
  try {
    if (needs_last_snapshot(open) && !kernel_->functions().empty()) {
      use(take_snapshot(snapshot::Delay::for_repeats));
      attributor_.add(*snapshot_);
    } else if (reader_ || (!slow_devices_.empty() && !kernel_->functions().empty())) {
      attributor_.add(*take_snapshot(snapshot::Delay::none));
    }
  } catch (const Error& error) {
    warn(formatted("tasks that are still stuck were not followed further: {}", error.what()));
  }
  // A tick that was under way at the stop reports its sample late, and that needs its stack too.
  probes_->drain();
  probes_->fetch_stacks();
  attributor_.finish(open);
  const std::array readers{&kernel::paths_reader, &kernel::objects_reader};
  const Report found = findings(1);
  for (const auto& more :
       {warnings_about(found.losses, "lower -F, or choose locks with --lock"),
        warnings_about_spinners(found, probes_->control(), settings_.period),
        warnings_about(readers, *probes_->machine), probes_->tracker().warnings(), kernel_->warnings(),
        snapshot_ ? snapshot_->warnings : std::vector<std::string>{}}) {
    for (const std::string& warning : more) add_once(warnings_, warning);
  }
}

std::vector<LongWaitBlame> Session::take_long_waits() {
  const auto describe = [this](const LongWait& wait) {
    return LongWaitBlame{wait.ended - probes_->control().started,
                         stalls::describe(wait.lock, wait.account, *kernel_, run())};
  };
  std::vector<LongWaitBlame> described;
  const auto add = [&](const LongWait& wait) {
    const Locks::Description& lock = wait.account.description;
    if (!lock.is_idle() && probes_->selection->includes(wait.lock, lock.object.get()))
      described.push_back(describe(wait));
  };
  std::ranges::for_each(attributor_.take_long_waits(), add);
  if (!std::exchange(has_unfinished_to_show_, false)) return described;
  std::ranges::for_each(attributor_.explain(unfinished_at_stop_), add);
  return described;
}

Report Session::findings(std::size_t count, bool with_negligible) {
  const lf_blame_control& control = probes_->control();
  const bool is_running = control.stopped == 0;
  if (is_running) {
    drain_with_totals();
    probes_->fetch_stacks();
  }
  Accounts accounts =
      attributor_.accounts_with(is_running ? probes_->unfinished_waits() : unfinished_at_stop_);
  const std::uint64_t duration_ns =
      (is_running ? kernel::monotonic_time() : control.stopped) - control.started;
  std::optional<Times> times;
  if (settings_.accounts_for_time) {
    std::vector<lf_times> parts = probes_->times();
    std::ranges::copy(
        is_running ? transformed(probes_->open_times(), &lf_open_time::times) : open_times_at_stop_,
        std::back_inserter(parts));
    times = attributor_.times(std::move(parts), accounts, run());
  }
  accounts.keep_if([this](LockId lock, const Account& account) {
    return probes_->selection->includes(lock, account.description.object.get());
  });
  Report findings = stalls::describe(accounts, count, *kernel_, run(), with_negligible ? 0 : duration_ns);
  findings.times = std::move(times);
  findings.duration_ns = duration_ns;
  if (snapshot_ && !is_narrowed()) add_stuck_tasks(findings, *snapshot_, unfinished_at_stop_);
  Losses losses = probes_->losses();
  losses.lost_wait_ns += findings.losses.lost_wait_ns;
  losses.lost_samples += findings.losses.lost_samples + attributor_.dropped_stacks();
  findings.losses = losses;
  findings.warnings = warnings_;
  return findings;
}

std::vector<lf_wait_total> Session::unfinished_waits() {
  std::vector<lf_wait_total> unfinished = unfinished_waits(kernel::monotonic_time());
  std::erase_if(unfinished, [this](const lf_wait_total& wait) { return attributor_.is_idle(wait); });
  return unfinished;
}

std::vector<ExplainedWait> Session::explain(std::span<const lf_wait_total> long_waits,
                                            std::shared_ptr<const Snapshot> snapshot) {
  use(std::move(snapshot));
  probes_->fetch_stacks();
  return explain_each(long_waits, attributor_, *kernel_, run());
}

std::vector<lf_wait_total> Session::take_short_waits() {
  drain_with_totals();
  return attributor_.take_short_waits();
}

std::vector<ExplainedWait> Session::explain_sums(std::span<const lf_wait_total> sums, std::uint64_t begin,
                                                 std::uint64_t end) {
  if (!sums.empty()) probes_->fetch_stacks();
  return stalls::explain_sums(sums, begin, end, attributor_, *kernel_, run());
}

}  // namespace lockfilter::stalls::sample
