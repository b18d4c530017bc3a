#include "stalls/sample/session.hpp"

#include "stalls/sample/loaded_probes.hpp"
#include "stalls/sample/last_snapshot.hpp"
#include "stalls/sample/live_kernel.hpp"
#include "kernel/clock.hpp"
#include "kernel/event_loop.hpp"
#include "stalls/output/loss_text.hpp"

namespace lockfilter::blame {
namespace {

using namespace std::chrono_literals;

constexpr auto while_timers_run = 50ms, while_idle = 1000ms;
constexpr std::chrono::nanoseconds between_readings_of_totals = 500ms, history_outlives_need_by = 2s;
/// At the end, for a holder that only its release can name.
constexpr auto patience_with_holders = 500ms;

}  // namespace

struct Investigation::Parts {
  const std::shared_ptr<Instruments> instruments;
  const std::shared_ptr<LiveKernel> shared_kernel;
  const Options& options = instruments->options;
  const LiveMachine* const machine = instruments->machine.get();
  const Selection* const selection = instruments->selection.get();
  Probes& probes = instruments->probes;
  LiveKernel& kernel = *shared_kernel;
  HelperThread look_loader;
  waits::Ledger ledger{kernel, options.over.count() > 0};

  std::vector<std::string> warnings = selection->warnings;
  std::uint64_t totals_read_at = 0;
  std::vector<lf_wait_total> unfinished_at_stop;
  std::vector<lf_open_time> open_at_stop;
  bool has_unfinished_to_show = false;
  std::shared_ptr<const waits::Look> look;  ///< From the end, if anything may have been stuck then.

  // In this order, a slot that is reported meanwhile is not counted twice.
  void drain_with_totals() {
    const std::vector<lf_wait_total> readings = probes.read_totals();
    probes.drain();
    for (const lf_wait_total& reading : readings) ledger.add_reading(reading);
    totals_read_at = session::monotonic_time();
  }

  /// With those that are between two tries, and as of `time` or later.
  std::vector<lf_wait_total> unfinished_waits(std::uint64_t time) {
    std::vector<lf_wait_total> unfinished = probes.unfinished_waits();
    probes.drain();
    std::ranges::copy(ledger.between_retries(unfinished, time), std::back_inserter(unfinished));
    return unfinished;
  }

  void use(std::shared_ptr<const waits::Look> latest) {
    probes.drain();  // A holder that let go before the look is not the one that it found.
    look = std::move(latest);
    ledger.use(look);
  }

  void end_history_if_unused(std::uint64_t now) {
    const std::uint64_t patience = history_outlives_need_by.count() + 2 * selection->settings.period;
    if (!probes.keeps_history() || now < ledger.last_unnamed_sample() + patience) return;
    probes.stop_keeping_history();
    ledger.give_up_on_releases();
  }

  void await_last_releases() {
    const auto deadline = std::chrono::steady_clock::now() + patience_with_holders;
    while (ledger.awaits_release(unfinished_at_stop) && std::chrono::steady_clock::now() < deadline) {
      session::await_readable({}, 5ms);
      probes.drain();
    }
  }

  bool is_narrowed() const { return !options.locks.empty() || options.over.count() > 0; }

  waits::Run run() const { return {probes.control().started, !options.locks.empty(), look}; }

  /// `idle_ns` was timed as waiting, for futexes that were no locks.
  waits::Times times(const std::vector<lf_open_time>& open, std::uint64_t idle_ns) {
    std::vector<lf_times> parts = probes.times();
    for (const lf_open_time& task : open) parts.push_back(task.times);
    parts.push_back({.asleep = idle_ns, .off_cpu_in_waits = -idle_ns, .in_waits = -idle_ns});
    return account_for(parts, ledger.sleeps(open), kernel);
  }

  waits::LongWaitBlame describe(const waits::LongWait& wait) {
    return {wait.ended - probes.control().started, waits::describe(wait.lock, wait.account, kernel, run())};
  }
};

Investigation::Investigation(const Options& options)
    : Investigation(std::make_shared<Instruments>(options)) {}

Investigation::Investigation(const std::shared_ptr<Instruments>& instruments)
    : Investigation(instruments, std::make_shared<LiveKernel>(*instruments->machine)) {
  instruments->probes.attach();
}

Investigation::Investigation(std::shared_ptr<Instruments> instruments, std::shared_ptr<LiveKernel> kernel)
    : parts_(new Parts{std::move(instruments), std::move(kernel)}) {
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

Investigation::~Investigation() = default;

void Investigation::start() {
  parts_->probes.start(parts_->kernel.user_stacks(),
                       [&ledger = parts_->ledger](const waits::Message& report) { ledger.add(report); });
}

std::set<int> Investigation::collect(std::vector<int> fds) {
  Parts& p = *parts_;
  p.probes.tend_timers();  // Whoever emptied the ring last may have taken in an alarm, which comes only once.
  // The ring counts as readable whenever it has anything in it, so it is watched only while little comes.
  const bool is_idle = !p.probes.are_timers_running();
  if (is_idle) fds.push_back(p.probes.alarm_fd());
  std::set<int> readable = session::await_readable(fds, is_idle ? while_idle : while_timers_run);
  const bool was_roused = readable.erase(p.probes.alarm_fd()) > 0;
  collect_now();
  // Waits of other tasks than the target's fill the ring too, and must not keep us spinning.
  if (was_roused && !p.probes.are_timers_running()) session::await_readable({}, 1ms);
  return readable;
}

void Investigation::collect_now() {
  Parts& p = *parts_;
  p.probes.tend_timers();
  const std::uint64_t now = session::monotonic_time();
  if (now - p.totals_read_at >= static_cast<std::uint64_t>(between_readings_of_totals.count())) {
    p.drain_with_totals();
    if (p.ledger.has_holders_to_follow()) {
      p.probes.fetch_stacks();
      p.ledger.follow_holders();
    }
  } else {
    p.probes.drain();
  }
  for (const auto [key, is_certain] : p.kernel.take_idle_futexes()) {
    p.probes.ignore_futex(key, is_certain);
  }
  p.end_history_if_unused(now);
  if (p.ledger.awaits_retries() && !p.options.stays_loaded) p.unfinished_waits(now);
  if (p.ledger.wants_stacks()) p.probes.fetch_stacks();
}

void Investigation::stop() {
  Parts& p = *parts_;
  p.probes.stop();
  if (p.selection->settings.accounts_for_time) p.open_at_stop = p.probes.open_times();
  p.unfinished_at_stop = p.unfinished_waits(p.probes.control().stopped);
  p.has_unfinished_to_show = p.options.over.count() > 0;
  p.drain_with_totals();
  p.probes.fetch_stacks();
  p.await_last_releases();
  try {
    const bool is_needed =
        has_stuck_wait(p.unfinished_at_stop) ||
        (!p.is_narrowed() && (!p.selection->settings.accounts_for_time ||
                              has_stuck_sleep(p.open_at_stop, p.ledger.sleeps(p.open_at_stop), p.kernel)));
    if (is_needed && !p.kernel.functions().empty())
      p.use(take_look(*p.machine, p.probes.target(), p.kernel, p.look_loader));
  } catch (const Error& error) {
    warn(concat("tasks that are still stuck were not followed further: ", error.what()));
  }
  for (const auto& more : {warnings_about(findings(0).losses, "lower -F, or choose locks with --lock"),
                           p.probes.tracker().warnings(), p.kernel.user_stacks().warnings(),
                           p.look ? p.look->warnings : std::vector<std::string>{}})
    p.warnings.insert(p.warnings.end(), more.begin(), more.end());
}

std::vector<waits::LongWaitBlame> Investigation::take_long_waits() {
  Parts& p = *parts_;
  std::vector<waits::LongWaitBlame> described;
  for (const waits::LongWait& wait : p.ledger.take_long_waits()) described.push_back(p.describe(wait));
  if (!std::exchange(p.has_unfinished_to_show, false)) return described;
  for (const waits::LongWait& wait : p.ledger.explain(p.unfinished_at_stop)) {
    if (!wait.account.description.is_idle()) described.push_back(p.describe(wait));
  }
  return described;
}

waits::Report Investigation::findings(std::size_t count, bool with_slivers) {
  Parts& p = *parts_;
  const lf_blame_control& control = p.probes.control();
  const bool is_running = control.stopped == 0;
  if (is_running) {
    p.drain_with_totals();
    p.probes.fetch_stacks();
  }
  const waits::Accounts accounts =
      p.ledger.snapshot(is_running ? p.probes.unfinished_waits() : p.unfinished_at_stop);
  const std::uint64_t duration_ns =
      (is_running ? session::monotonic_time() : control.stopped) - control.started;
  waits::Report findings =
      waits::describe(accounts, count, p.kernel, p.run(), with_slivers ? 0 : duration_ns);
  if (p.selection->settings.accounts_for_time)
    findings.times = p.times(is_running ? p.probes.open_times() : p.open_at_stop, accounts.idle_ns);
  findings.duration_ns = duration_ns;
  if (p.look && !p.is_narrowed()) add_stuck_tasks(findings, *p.look, p.unfinished_at_stop);
  waits::Losses losses = p.probes.losses();
  losses.lost_wait_ns += findings.losses.lost_wait_ns;
  losses.lost_samples += findings.losses.lost_samples + p.ledger.dropped_stacks();
  findings.losses = losses;
  findings.warnings = p.warnings;
  return findings;
}

std::vector<lf_wait_total> Investigation::take_ended_waits() { return parts_->ledger.take_ended(); }

std::vector<lf_wait_total> Investigation::unfinished_waits() {
  std::vector<lf_wait_total> unfinished = parts_->unfinished_waits(session::monotonic_time());
  std::erase_if(unfinished, [this](const lf_wait_total& wait) { return parts_->ledger.is_idle(wait); });
  return unfinished;
}

std::vector<waits::ExplainedWait> Investigation::explain(std::span<const lf_wait_total> long_waits,
                                                         std::shared_ptr<const waits::Look> look) {
  Parts& p = *parts_;
  p.use(std::move(look));
  p.probes.fetch_stacks();
  return explain_each(long_waits, p.ledger, p.kernel,
                      {p.probes.control().started, /*selects_locks=*/true, p.look});
}

void Investigation::warn(std::string warning) { parts_->warnings.push_back(std::move(warning)); }

bool Investigation::can_hook() const { return !parts_->machine->hook_refusal(); }

const std::vector<std::string>& Investigation::warnings() const { return parts_->warnings; }

}  // namespace lockfilter::blame
