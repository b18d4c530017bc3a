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

/// `sleeps` are those of the whole run.
bool has_stuck_sleep(std::span<const lf_open_time> open, const Sleeps& sleeps, LiveKernel& kernel) {
  const auto cause_of = [&](const Stack& stack) { return explain(State::sleeping, stack, kernel).cause; };
  Stacks stacks(kernel);
  const auto is_stuck = [&](const lf_open_time& task) {
    return task.sleep.length >= stuck_after_ns &&
           (lf_is_blocked(task.kernel_state) || cause_of(stacks.intern(task.sleep.stack)) == Cause::fuse);
  };
  // A throttled writer may be between two of its short sleeps as the run ends.
  return std::ranges::any_of(open, is_stuck) || std::ranges::any_of(sleeps, [&](const auto& sleep) {
           return cause_of(sleep.first) == Cause::dirty_throttle;
         });
}

/// Adds the target's tasks that are stuck in other waits than the `counted` ones.
void add_stuck_tasks(Report& findings, const Snapshot& snapshot, std::span<const lf_wait_total> counted) {
  std::set<std::pair<std::uint32_t, std::uint64_t>> tasks;
  for (const lf_wait_total& wait : counted) tasks.emplace(wait.waiter.tid, wait.waiter.started);
  const auto rest = std::make_shared<Snapshot>(snapshot);
  for (Snapshot::Entry& entry : rest->entries) entry.is_victim &= !tasks.contains(entry.link.task.identity());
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
  probes_->start(kernel_->user_stacks(), [this](const Message& report) { attributor_.add(report); });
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

/// `idle_ns` was timed as waiting, for futexes that were no locks.
Times Session::times(const std::vector<lf_open_time>& open, std::uint64_t idle_ns) {
  std::vector<lf_times> parts = probes_->times();
  for (const lf_open_time& task : open) parts.push_back(task.times);
  parts.push_back({.asleep = idle_ns, .off_cpu_in_waits = -idle_ns, .in_waits = -idle_ns});
  return account_for(parts, attributor_.sleeps(open), *kernel_);
}

std::set<int> Session::collect(std::vector<int> fds) {
  probes_->tend_timers();  // Whoever emptied the ring last may have taken in an alarm, which comes only once.
  // The ring counts as readable whenever it has anything in it, so it is watched only while little comes.
  const bool is_idle = !probes_->are_timers_fast();
  if (is_idle) fds.push_back(probes_->alarm_fd());
  std::set<int> readable = kernel::await_readable(fds, is_idle ? while_idle : while_timers_are_fast);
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
  for (const auto [key, is_certain] : kernel_->take_idle_futexes()) probes_->ignore_futex(key, is_certain);
  const std::uint64_t timeout = history_outlives_need_by.count() + 2 * settings_.period;
  if (probes_->keeps_history() && now >= attributor_.last_unnamed_sample() + timeout) {
    probes_->stop_keeping_history();
    attributor_.give_up_on_releases();
  }
  if (attributor_.awaits_retries() && !options_.stays_loaded) unfinished_waits(now);
  if (attributor_.wants_stacks()) probes_->fetch_stacks();
}

/// Samples follow a chain only through locks, and only to holders that name themselves in time. For tasks
/// that are still stuck as a run ends, blame takes the snapshot that why does. It loads why's programs only
/// now, since most runs need no snapshot, and throws if that has to wait for a lock.
std::shared_ptr<const Snapshot> Session::take_last_snapshot() {
  const LiveMachine& machine = *probes_->machine;
  const kernel::FollowedTarget& target = probes_->target();
  const auto reader = reader_loader_.try_call([types = machine.kernel().types().without_caches(), target] {
    auto loaded = std::make_shared<snapshot::BpfReader>(types, target);
    loaded->load();
    return loaded;
  });
  if (!reader) throw Error(ErrorKind::failure, "loading BPF waits for a lock");
  (*reader)->use(wait_functions_of(machine));
  snapshot::TaskTable table(machine, **reader, *kernel_, kernel_->object_names(),
                            snapshot::Delay::for_repeats);
  return std::make_shared<const Snapshot>(take_snapshot(table));
}

void Session::stop() {
  probes_->stop();
  if (settings_.accounts_for_time) open_at_stop_ = probes_->open_times();
  unfinished_at_stop_ = unfinished_waits(probes_->control().stopped);
  has_unfinished_to_show_ = options_.over.count() > 0;
  drain_with_totals();
  probes_->fetch_stacks();
  const auto deadline = std::chrono::steady_clock::now() + timeout_for_holders;
  while (attributor_.awaits_release(unfinished_at_stop_) && std::chrono::steady_clock::now() < deadline) {
    kernel::await_readable({}, 5ms);
    probes_->drain();
  }
  try {
    const bool is_needed =
        has_stuck_wait(unfinished_at_stop_) ||
        (!is_narrowed() && (!settings_.accounts_for_time ||
                            has_stuck_sleep(open_at_stop_, attributor_.sleeps(open_at_stop_), *kernel_)));
    if (is_needed && !kernel_->functions().empty()) use(take_last_snapshot());
  } catch (const Error& error) {
    warn(formatted("tasks that are still stuck were not followed further: {}", error.what()));
  }
  const std::array readers{&kernel::paths_reader, &kernel::objects_reader};
  for (const auto& more :
       {warnings_about(findings(0).losses, "lower -F, or choose locks with --lock"),
        warnings_about(readers, *probes_->machine), probes_->tracker().warnings(),
        kernel_->user_stacks().warnings(), snapshot_ ? snapshot_->warnings : std::vector<std::string>{}}) {
    for (const std::string& warning : more) add_once(warnings_, warning);
  }
}

std::vector<LongWaitBlame> Session::take_long_waits() {
  const auto describe = [this](const LongWait& wait) {
    return LongWaitBlame{wait.ended - probes_->control().started,
                         stalls::describe(wait.lock, wait.account, *kernel_, run())};
  };
  std::vector<LongWaitBlame> described = transformed(attributor_.take_long_waits(), describe);
  if (!std::exchange(has_unfinished_to_show_, false)) return described;
  for (const LongWait& wait : attributor_.explain(unfinished_at_stop_)) {
    if (!wait.account.description.is_idle()) described.push_back(describe(wait));
  }
  return described;
}

Report Session::findings(std::size_t count, bool with_negligible) {
  const lf_blame_control& control = probes_->control();
  const bool is_running = control.stopped == 0;
  if (is_running) {
    drain_with_totals();
    probes_->fetch_stacks();
  }
  const Accounts accounts =
      attributor_.accounts_with(is_running ? probes_->unfinished_waits() : unfinished_at_stop_);
  const std::uint64_t duration_ns =
      (is_running ? kernel::monotonic_time() : control.stopped) - control.started;
  Report findings = stalls::describe(accounts, count, *kernel_, run(), with_negligible ? 0 : duration_ns);
  if (settings_.accounts_for_time)
    findings.times = times(is_running ? probes_->open_times() : open_at_stop_, accounts.idle_ns);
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
  return explain_each(long_waits, attributor_, *kernel_,
                      {probes_->control().started, /*selects_locks=*/true, snapshot_});
}

}  // namespace lockfilter::stalls::sample
