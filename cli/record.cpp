#include <limits>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/helper_thread.hpp"
#include "cli/cgroup_option.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/own_process.hpp"
#include "cli/progress_line.hpp"
#include "cli/record_summary.hpp"
#include "cli/stop_signals.hpp"
#include "cli/supervisor.hpp"
#include "cli/workload.hpp"
#include "kernel/cpus.hpp"
#include "profile/record/recorder.hpp"

namespace lockfilter::cli {
namespace {

/// Pages, or a size with K, M or G.
std::size_t parse_ring_size(std::string_view text) {
  constexpr std::size_t largest = 1 << 30;
  const std::size_t unit = text.empty() ? std::string_view::npos : std::string_view("KMG").find(text.back());
  const int shift = unit == std::string_view::npos ? 12 : 10 * (unit + 1);
  if (unit != std::string_view::npos) text.remove_suffix(1);
  return parse_count(text, "-m", largest >> shift) << shift;
}

class Record : public Command {
 public:
  Description describe() override {
    kernel::Target& target = options_.target;
    record::Rate& rate = options_.rate;
    return {"record",
            "Record the time, on and off the CPU, for which a filter is true",
            "lockfilter record 'lock_held(cgroup_mutex)' -a -g --duration 5s",
            {expression_argument(),
             {"-a,--all-cpus", "", "Every task", &everything_},
             {"-p,--pid", "PID,...", "These processes, and those that they start",
              tasks_into(target.processes, "-p")},
             tree_option(target.has_descendants),
             {"-t,--tid", "TID,...", "These threads, and those that they start",
              tasks_into(target.threads, "-t")},
             {"-C,--cpu", "LIST", "Only these CPUs, such as 0,2-3",
              [&target](const std::string& list) { target.cpus = kernel::parse_cpu_list(list); }},
             cgroup_option(target.cgroups),
             {"-e,--event", "EVENT,...", "What to sample; by default cycles, or cpu-clock without a PMU",
              list_into(options_.events, "-e"), false, record::event_names()},
             {"-F,--freq", "HZ", "Samples a second of a clock or a hardware event; 4000 by default",
              [&rate](const std::string& text) { rate.frequency = parse_count(text, "-F", 1'000'000'000); }},
             {"-c,--count", "N", "One sample for this many events",
              [&rate](const std::string& text) {
                rate.period = parse_count(text, "-c", std::numeric_limits<std::int64_t>::max());
              }},
             {"-g", "", "Record stacks", &options_.stacks},
             {"--call-graph",
              "METHOD",
              "Record stacks, and unwind by auto, fp, sframe or dwarf; \",SIZE\" sets how much is copied",
              [this](const std::string& text) {
                options_.call_graph = record::parse_call_graph(text);
                options_.stacks = true;
              },
              false,
              {"auto", "fp", "sframe", "dwarf"}},
             {"-N,--no-buildid-cache", "", "Do not copy sampled programs to ~/.debug",
              &options_.no_build_id_cache},
             {"--no-off-cpu", "", "Leave out time off the CPU", &options_.on_cpu_only},
             {"--holds", "", "Also record each hold of the filter's locks, with its length", &options_.holds},
             {"--over", "TIME", "Like --holds, but keep only holds that last this long, and their samples",
              [this](const std::string& text) {
                options_.shortest_hold = parse_duration(text, "--over").count();
                options_.holds = true;
              }},
             {"-m,--mmap-pages", "SIZE", "Each CPU's ring buffer, in pages or with K, M or G",
              [this](const std::string& text) { options_.ring_size = parse_ring_size(text); }},
             {"-o,--output", "FILE", "The recording, perf.data by default; - is standard output", &output_},
             system_map_option(options_.system_map),
             duration_option(duration_),
             format_option(format_)},
            true};
  }

  int run(const std::vector<std::string>& command, Supervisor& supervisor) override {
    check_options(!command.empty());
    supervisor.expect_progress(duration_);
    resolve_cgroups(options_.target.cgroups);
    StopSignals signals;
    std::optional<Workload> workload;
    if (!command.empty()) {
      workload.emplace(command, signals, supervisor, [this] {
        if (output_ == "-") ::dup2(STDERR_FILENO, STDOUT_FILENO);
      });
      if (!names_a_target()) options_.target.command = workload->pid();
    }
    prepare_for_long_run();

    options_.expression = expression();
    options_.command_line = own_command_line();
    record::Recorder& recorder = recorder_.emplace(options_);
    recorder.start(perfdata::create_recording(output_));
    HelperThread::start_spares();
    const std::size_t early_warnings = recorder.warnings().size();
    print_warnings(recorder.warnings());
    if (!workload) print_note(duration_ ? "recording" : "recording; Ctrl-C ends it");
    signals.stop_after(duration_);
    if (workload) workload->start();

    const int ended_by = collect(recorder, {signals.fd(), workload ? workload->exit_fd() : -1});
    const record::Summary summary = recorder.finish();
    supervisor.expect_to_await_streams();
    print_warnings({recorder.warnings().begin() + early_warnings, recorder.warnings().end()});
    print_summary(summary, output_);
    if (format_ == "json") print_json(json_of(summary), recorder.warnings());
    return workload && ended_by == workload->exit_fd() ? workload->wait() : 0;
  }

 private:
  bool names_a_target() const {
    const kernel::Target& target = options_.target;
    return everything_ || !target.is_system_wide() || !target.cpus.empty() || !target.cgroups.empty();
  }

  void check_options(bool has_command) const {
    if (!has_command && !names_a_target())
      throw usage_error("nothing to record", "give -a, -p PID, -t TID, -C CPU, -G CGROUP or -- CMD");
    if (everything_ && !options_.target.is_system_wide())
      throw usage_error("-a cannot be combined with -p or -t");
    if (options_.rate.frequency && options_.rate.period) throw usage_error("-F and -c cannot be combined");
    if (output_ != "-") return;
    if (format_ == "json") throw usage_error("-o - and --format json would both write to standard output");
    if (::isatty(STDOUT_FILENO) != 0)
      throw usage_error("a recording is binary", "pipe it to lockfilter report -i -");
  }

  /// Until one of `stops` is readable, which it returns, or the target has gone.
  int collect(record::Recorder& recorder, const std::vector<int>& stops) const {
    ProgressLine progress;
    // A command's events end a moment before its status is there to be had.
    while (options_.target.command || !recorder.target_has_gone()) {
      if (const auto stop = recorder.collect(stops)) return *stop;
      progress.show([&] { return progress_text(recorder.summary()); });
    }
    return -1;
  }

  record::Options options_;
  bool everything_ = false;
  std::string output_ = "perf.data", format_;
  std::optional<Duration> duration_;
  std::optional<record::Recorder> recorder_;
};

}  // namespace

std::unique_ptr<Command> record_command() { return std::make_unique<Record>(); }

}  // namespace lockfilter::cli
