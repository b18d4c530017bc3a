// lockfilter watch: stays on, and saves an incident for each long wait.
#include "base/errors.hpp"
#include "base/process.hpp"
#include "base/vectors.hpp"
#include "cli/cgroup_option.hpp"
#include "cli/commands.hpp"
#include "cli/own_process.hpp"
#include "cli/stop_signals.hpp"
#include "cli/supervisor.hpp"
#include "cli/watch_output.hpp"
#include "kernel/event_loop.hpp"
#include "profile/report/formats.hpp"
#include "stalls/output/chain_text.hpp"

namespace lockfilter::cli {
namespace {

class WatchCommand : public Command {
 public:
  Description describe() override {
    return {
        "watch",
        "Stay on, at next to no cost, and save an incident for each long wait",
        "lockfilter watch --dir /var/lib/lockfilter",
        {{"--dir", "DIR", "Save the incidents here", &output_options_.folder, true},
         {"--over", "TIME", "Only waits this long; 250ms by default",
          [this](const std::string& text) { set_over(text); }},
         {"--share", "PERCENT",
          "Also shorter waits that take this much of a task's time; 50% by default, or off",
          [this](const std::string& text) { options_.share = parse_share(text); }},
         {"--max-size", "SIZE", "Remove old incidents beyond this; 100M by default",
          [this](const std::string& text) { output_options_.max_bytes = parse_size(text, "--max-size"); }},
         {"--metrics", "FILE", "Keep Prometheus metrics here, for node_exporter", &output_options_.metrics},
         {"-p,--pid", "PID,...", "Only the waits of these processes and their descendants",
          tasks_into(options_.target.processes, "-p")},
         cgroup_option(options_.target.cgroups),
         system_map_option(options_.system_map),
         duration_option(duration_)}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& supervisor) override {
    if (output_options_.folder.empty()) throw usage_error("--dir: the name is empty");
    // With no hook on fork, a new child cannot be told from an old one.
    options_.target.has_descendants = !options_.target.processes.empty();
    supervisor.expect_progress(duration_);
    resolve_cgroups(options_.target.cgroups);
    StopSignals signals;
    prepare_for_long_run();
    use_one_heap();
    auto processes = transformed(options_.target.processes, open_process);
    stalls::watch::Watcher& watcher = watcher_.emplace(options_);
    WatchOutput& output = output_.emplace(output_options_);
    HelperThread::start_spares(spare_threads);
    if (!stay_in_memory())
      output.warn("without CAP_IPC_LOCK, watch may itself wait for a disk when memory is short");
    for (const std::string& warning : watcher.take_warnings()) output.warn(warning);
    output.note(formatted("watching for waits over {}", report::format_time(options_.over.count())));
    signals.stop_after(duration_);

    do {
      for (stalls::IncidentVersion& version : watcher.step()) output.add(std::move(version));
      for (const std::string& warning : watcher.take_warnings()) output.warn(warning);
      output.tend(watcher.health());
    } while (goes_on_after(watcher.pause(), signals, processes));

    for (stalls::IncidentVersion& version : watcher.finish()) output.add(std::move(version));
    if (const std::uint64_t unsaved = output.finish(watcher.health()))
      throw Error(ErrorKind::failure, formatted("{} could not be saved in {}",
                                                stalls::plural(unsaved, "incident"), output_options_.folder));
    return 0;
  }

 private:
  static constexpr std::size_t spare_threads = 10;

  static double parse_share(const std::string& text) {
    if (text == "off") return 0;
    const auto percent = parse_unsigned(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)));
    if (!percent || *percent < 5 || *percent > 95)
      throw usage_error(formatted("--share: '{}' is not a share from 5% to 95%", text),
                        "give one such as 50%, or off");
    return *percent / 100.0;
  }

  void set_over(const std::string& text) {
    options_.over = parse_duration(text, "--over");
    if (options_.over < std::chrono::milliseconds{10})
      throw usage_error(formatted("--over {} is less than 10ms", text),
                        "for shorter waits, run lockfilter blame --over");
  }

  /// Until a signal, or the end of all `processes`.
  static bool goes_on_after(std::chrono::milliseconds pause, const StopSignals& signals,
                            std::vector<Fd>& processes) {
    std::vector<int> ends{signals.fd()};
    for (const Fd& process : processes) ends.push_back(process.get());
    const std::set<int> ended = kernel::await_readable(ends, pause);
    const bool has_any_ended =
        std::erase_if(processes, [&](const Fd& process) { return ended.contains(process.get()); }) > 0;
    return !ended.contains(signals.fd()) && !(has_any_ended && processes.empty());
  }

  stalls::sample::Options options_{
      .over = std::chrono::milliseconds{250}, .stays_loaded = true, .share = 0.5};
  WatchOutput::Options output_options_;
  std::optional<Duration> duration_;
  std::optional<stalls::watch::Watcher> watcher_;
  std::optional<WatchOutput> output_;
};

}  // namespace

std::unique_ptr<Command> watch_command() { return std::make_unique<WatchCommand>(); }

}  // namespace lockfilter::cli
