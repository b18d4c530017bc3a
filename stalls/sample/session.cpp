#include "stalls/sample/session.hpp"

#include "kernel/clock.hpp"
#include "kernel/event_loop.hpp"
#include "stalls/output/loss_text.hpp"
#include "stalls/sample/last_snapshot.hpp"
#include "stalls/sample/live_kernel.hpp"
#include "stalls/sample/loaded_probes.hpp"

namespace lockfilter::stalls::sample {
namespace {

using namespace std::chrono_literals;

constexpr auto while_timers_are_fast = 50ms, while_idle = 1000ms;
constexpr std::chrono::nanoseconds between_readings_of_totals = 500ms, history_outlives_need_by = 2s;
/// At the end, for a holder that only its release can name.
constexpr auto timeout_for_holders = 500ms;

}  // namespace

struct Session::Parts {
  const std::shared_ptr<LoadedProbes> loaded;
  const std::shared_ptr<LiveKernel> shared_kernel;
  const Options& options = loaded->options;
  const LiveMachine* const machine = loaded->machine.get();
  const Selection* const selection = loaded->selection.get();
  Probes& probes = loaded->probes;
  LiveKernel& kernel = *shared_kernel;
  HelperThread reader_loader;
  Attributor attributor{kernel, options.over.count() > 0};

  std::vector<std::string> warnings = selection->warnings;
  std::uint64_t totals_read_at = 0;
  std::vector<lf_wait_total> unfinished_at_stop;
  std::vector<lf_open_time> open_at_stop;
  bool has_unfinished_to_show = false;
  std::shared_ptr<const Snapshot> snapshot;  ///< From the end, if anything may have been stuck then.

  // In this order, a slot that is reported meanwhile is not counted twice.
  void drain_with_totals() {
    const std::vector<lf_wait_total> readings = probes.read_totals();
    probes.drain();
    for (const lf_wait_total& reading : readings) attributor.add_reading(reading);
    totals_read_at = kernel::monotonic_time();
  }

  /// With those that are between two tries, and as of `time` or later.
  std::vector<lf_wait_total> unfinished_waits(std::uint64_t time) {
    std::vector<lf_wait_total> unfinished = probes.unfinished_waits();
    probes.drain();
    std::ranges::copy(attributor.between_retries(unfinished, time), std::back_inserter(unfinished));
    return unfinished;
  }

  void use(std::shared_ptr<const Snapshot> latest) {
    probes.drain();  // A holder that let go before the snapshot is not the one that it found.
    snapshot = std::move(latest);
    attributor.use(snapshot);
  }

  void end_history_if_unused(std::uint64_t now) {
    const std::uint64_t timeout = history_outlives_need_by.count() + 2 * selection->settings.period;
    if (!probes.keeps_history() || now < attributor.last_unnamed_sample() + timeout) return;
    probes.stop_keeping_history();
    attributor.give_up_on_releases();
  }

  void await_last_releases() {
    const auto deadline = std::chrono::steady_clock::now() + timeout_for_holders;
    while (attributor.awaits_release(unfinished_at_stop) && std::chrono::steady_clock::now() < deadline) {
      kernel::await_readable({}, 5ms);
      probes.drain();
    }
  }

  bool is_narrowed() const { return !options.locks.empty() || options.over.count() > 0; }

  Run run() const { return {probes.control().started, !options.locks.empty(), snapshot}; }

  /// `idle_ns` was timed as waiting, for futexes that were no locks.
  Times times(const std::vector<lf_open_time>& open, std::uint64_t idle_ns) {
    std::vector<lf_times> parts = probes.times();
    for (const lf_open_time& task : open) parts.push_back(task.times);
    parts.push_back({.asleep = idle_ns, .off_cpu_in_waits = -idle_ns, .in_waits = -idle_ns});
    return account_for(parts, attributor.sleeps(open), kernel);
  }

  LongWaitBlame describe(const LongWait& wait) {
    return {wait.ended - probes.control().started, stalls::describe(wait.lock, wait.account, kernel, run())};
  }
};

Session::Session(const Options& options) : Session(std::make_shared<LoadedProbes>(options)) {}

Session::Session(const std::shared_ptr<LoadedProbes>& loaded)
    : Session(loaded, std::make_shared<LiveKernel>(*loaded->machine)) {
  loaded->probes.attach();
}

Session::Session(std::shared_ptr<LoadedProbes> loaded, std::shared_ptr<LiveKernel> kernel)
    : parts_(new Parts{std::move(loaded), std::move(kernel)}) {
  for (std::string& warning : parts_->machine->warnings()) add_once(parts_->warnings, std::move(warning));
  if (parts_->kernel.functions().empty()) {
    warn(
        "the kernel hides its addresses, so functions and static locks have no names, and waits that have "
        "already begun are left out; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
  }
  if (parts_->machine->pid_namespace().address != 0) {
    warn(
        "tasks outside this PID namespace have the number 0; the waits that they began earlier are left out, "
        "and those that never wake have no stack; run in the host's namespace to see them");
  }
}

Session::~Session() = default;

void Session::start() {
  parts_->probes.start(parts_->kernel.user_stacks(),
                       [&attributor = parts_->attributor](const Message& report) { attributor.add(report); });
}

std::set<int> Session::collect(std::vector<int> fds) {
  Parts& p = *parts_;
  p.probes.tend_timers();  // Whoever emptied the ring last may have taken in an alarm, which comes only once.
  // The ring counts as readable whenever it has anything in it, so it is watched only while little comes.
  const bool is_idle = !p.probes.are_timers_fast();
  if (is_idle) fds.push_back(p.probes.alarm_fd());
  std::set<int> readable = kernel::await_readable(fds, is_idle ? while_idle : while_timers_are_fast);
  const bool was_roused = readable.erase(p.probes.alarm_fd()) > 0;
  collect_now();
  // Waits of other tasks than the target's fill the ring too, and must not keep us spinning.
  if (was_roused && !p.probes.are_timers_fast()) kernel::await_readable({}, 1ms);
  return readable;
}

void Session::collect_now() {
  Parts& p = *parts_;
  p.probes.tend_timers();
  const std::uint64_t now = kernel::monotonic_time();
  if (now - p.totals_read_at >= static_cast<std::uint64_t>(between_readings_of_totals.count())) {
    p.drain_with_totals();
    if (p.attributor.has_holders_to_follow()) {
      p.probes.fetch_stacks();
      p.attributor.follow_holders();
    }
  } else {
    p.probes.drain();
  }
  for (const auto [key, is_certain] : p.kernel.take_idle_futexes()) {
    p.probes.ignore_futex(key, is_certain);
  }
  p.end_history_if_unused(now);
  if (p.attributor.awaits_retries() && !p.options.stays_loaded) p.unfinished_waits(now);
  if (p.attributor.wants_stacks()) p.probes.fetch_stacks();
}

void Session::stop() {
  Parts& p = *parts_;
  p.probes.stop();
  if (p.selection->settings.accounts_for_time) p.open_at_stop = p.probes.open_times();
  p.unfinished_at_stop = p.unfinished_waits(p.probes.control().stopped);
  p.has_unfinished_to_show = p.options.over.count() > 0;
  p.drain_with_totals();
  p.probes.fetch_stacks();
  p.await_last_releases();
  try {
    const bool is_needed = has_stuck_wait(p.unfinished_at_stop) ||
                           (!p.is_narrowed() &&
                            (!p.selection->settings.accounts_for_time ||
                             has_stuck_sleep(p.open_at_stop, p.attributor.sleeps(p.open_at_stop), p.kernel)));
    if (is_needed && !p.kernel.functions().empty())
      p.use(take_last_snapshot(*p.machine, p.probes.target(), p.kernel, p.reader_loader));
  } catch (const Error& error) {
    warn(formatted("tasks that are still stuck were not followed further: {}", error.what()));
  }
  for (const auto& more : {warnings_about(findings(0).losses, "lower -F, or choose locks with --lock"),
                           p.probes.tracker().warnings(), p.kernel.user_stacks().warnings(),
                           p.snapshot ? p.snapshot->warnings : std::vector<std::string>{}})
    p.warnings.insert(p.warnings.end(), more.begin(), more.end());
}

std::vector<LongWaitBlame> Session::take_long_waits() {
  Parts& p = *parts_;
  std::vector<LongWaitBlame> described;
  for (const LongWait& wait : p.attributor.take_long_waits()) described.push_back(p.describe(wait));
  if (!std::exchange(p.has_unfinished_to_show, false)) return described;
  for (const LongWait& wait : p.attributor.explain(p.unfinished_at_stop)) {
    if (!wait.account.description.is_idle()) described.push_back(p.describe(wait));
  }
  return described;
}

Report Session::findings(std::size_t count, bool with_negligible) {
  Parts& p = *parts_;
  const lf_blame_control& control = p.probes.control();
  const bool is_running = control.stopped == 0;
  if (is_running) {
    p.drain_with_totals();
    p.probes.fetch_stacks();
  }
  const Accounts accounts =
      p.attributor.accounts_with(is_running ? p.probes.unfinished_waits() : p.unfinished_at_stop);
  const std::uint64_t duration_ns =
      (is_running ? kernel::monotonic_time() : control.stopped) - control.started;
  Report findings = stalls::describe(accounts, count, p.kernel, p.run(), with_negligible ? 0 : duration_ns);
  if (p.selection->settings.accounts_for_time)
    findings.times = p.times(is_running ? p.probes.open_times() : p.open_at_stop, accounts.idle_ns);
  findings.duration_ns = duration_ns;
  if (p.snapshot && !p.is_narrowed()) add_stuck_tasks(findings, *p.snapshot, p.unfinished_at_stop);
  Losses losses = p.probes.losses();
  losses.lost_wait_ns += findings.losses.lost_wait_ns;
  losses.lost_samples += findings.losses.lost_samples + p.attributor.dropped_stacks();
  findings.losses = losses;
  findings.warnings = p.warnings;
  return findings;
}

std::vector<lf_wait_total> Session::take_ended_waits() { return parts_->attributor.take_ended(); }

std::vector<lf_wait_total> Session::unfinished_waits() {
  std::vector<lf_wait_total> unfinished = parts_->unfinished_waits(kernel::monotonic_time());
  std::erase_if(unfinished, [this](const lf_wait_total& wait) { return parts_->attributor.is_idle(wait); });
  return unfinished;
}

std::vector<ExplainedWait> Session::explain(std::span<const lf_wait_total> long_waits,
                                            std::shared_ptr<const Snapshot> snapshot) {
  Parts& p = *parts_;
  p.use(std::move(snapshot));
  p.probes.fetch_stacks();
  return explain_each(long_waits, p.attributor, p.kernel,
                      {p.probes.control().started, /*selects_locks=*/true, p.snapshot});
}

void Session::warn(std::string warning) { parts_->warnings.push_back(std::move(warning)); }

bool Session::can_hook() const { return !parts_->machine->hook_refusal(); }

const std::vector<std::string>& Session::warnings() const { return parts_->warnings; }

}  // namespace lockfilter::stalls::sample
