// lockfilter blame: what tasks waited for, who held them up, and doing what.
#include "base/errors.hpp"
#include "base/helper_thread.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/answers.hpp"
#include "cli/cgroup_option.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/own_process.hpp"
#include "cli/progress_line.hpp"
#include "cli/stop_signals.hpp"
#include "cli/supervisor.hpp"
#include "cli/workload.hpp"
#include "stalls/output/text.hpp"
#include "stalls/sample/recording.hpp"
#include "stalls/sample/session.hpp"

namespace lockfilter::cli {
namespace {

using report::Key;

constexpr std::size_t locks_in_text = 5, locks_in_json = 100, long_waits_in_json = 1000;

class BlameCommand : public Command {
 public:
  Description describe() override {
    return {
        "blame",
        "Find what tasks wait for, who holds them up, and what those are doing",
        "lockfilter blame -p 1234 --duration 5s",
        {{"-a,--all-cpus", "", "The waits of every task", &everything_},
         {"-p,--pid", "PID,...", "Those of these processes, and of those that they start",
          tasks_into(options_.target.processes, "-p")},
         {"-t,--tid", "TID,...", "Only those of these threads, of which no sleep then counts as idle",
          tasks_into(options_.target.threads, "-t")},
         tree_option(options_.target.has_descendants),
         cgroup_option(options_.target.cgroups),
         {"--lock", "LOCK", "Only this lock, with hooks if it does not record its holders; may be repeated",
          [this](const std::string& lock) { options_.locks.push_back(lock); }},
         {"--over", "TIME", "Only waits this long, each printed as it ends",
          [this](const std::string& text) { options_.over = parse_duration(text, "--over"); }},
         {"-F,--freq", "HZ", "Samples of the holders a second; 499 by default",
          [this](const std::string& text) { options_.frequency = parse_count(text, "-F", 10'000); }},
         {"-g", "", "Add the holders' user stacks", &options_.user_stacks},
         {"--by",
          "KEY,...",
          "In text, a row for each tid, pid, comm or cgroup",
          [this](const std::string& list) {
            circumstances_.rows_by = report::parse_keys(list, {Key::tid, Key::pid, Key::comm, Key::cgroup});
          },
          false,
          {"tid", "pid", "comm", "cgroup"}},
         {"--top", "N", "Show this many locks; 0 for all",
          [this](const std::string& text) {
            top_ = text == "0" ? SIZE_MAX : parse_count(text, "--top", INT32_MAX);
          }},
         {"-o,--output", "FILE", "Also save a recording, weighted by the waiting caused", &output_},
         system_map_option(options_.system_map),
         duration_option(duration_),
         answer_format_option(format_)},
        true};
  }

  int run(const std::vector<std::string>& command, Supervisor& supervisor) override {
    check_options(!command.empty());
    circumstances_.target = target_words(command);
    circumstances_.is_narrowed = !options_.locks.empty() || options_.over.count() > 0;
    point_errors_into(join(options_.locks, " "));
    supervisor.expect_progress(duration_);
    circumstances_.title = first_few(options_.target.cgroups, ", ");
    resolve_cgroups(options_.target.cgroups);
    StopSignals signals;
    std::optional<Workload> workload;
    if (!command.empty()) workload.emplace(command, signals, supervisor);
    prepare_for_long_run();
    const auto processes =
        transformed(options_.target.threads.empty() ? options_.target.processes
                                                    : processes_of(check_exists(options_.target)),
                    open_process);
    if (workload && !names_waiters()) options_.target.command = workload->pid();

    stalls::sample::Session& session = session_.emplace(options_);
    circumstances_.can_hook = session.can_hook();
    describe_target(command, session);
    std::optional<perfdata::Destination> recording = create_recording(session);
    if (recording) session.user_stacks().keep_addresses();
    const std::size_t early_warnings = session.warnings().size();
    print_warnings(session.warnings());
    HelperThread::start_spares();
    session.start();
    if (!workload) print_note(duration_ ? "watching" : "watching; Ctrl-C ends it");
    signals.stop_after(duration_);
    if (workload) workload->start();

    const bool has_command_ended = watch(session, signals, workload, processes);
    session.stop();
    supervisor.expect_to_await_streams();
    show(session.take_long_waits());
    print_warnings({session.warnings().begin() + early_warnings, session.warnings().end()});
    print_findings(session);
    if (recording) {
      stalls::sample::save_recording(std::move(*recording), own_command_line(), session.findings(SIZE_MAX),
                                     session.user_stacks());
      print_note("for a flame graph: lockfilter report --format html -o blame.html -i " +
                 shell_word(output_));
    } else if (!output_.empty()) {
      throw Error(ErrorKind::failure, formatted("cannot create {}: its file system does not answer", output_),
                  "name a file on another, such as /dev/shm");
    }
    return has_command_ended ? workload->wait() : 0;
  }

 private:
  bool names_waiters() const {
    return everything_ || !options_.target.processes.empty() || !options_.target.threads.empty() ||
           !options_.target.cgroups.empty();
  }

  void check_options(bool has_command) const {
    if (!has_command && !names_waiters())
      throw usage_error("whose waits?", "give -a, -p PID, -t TID, -G CGROUP or -- CMD");
    if (everything_ && !options_.target.processes.empty()) throw usage_error("-a cannot be combined with -p");
    if (!options_.target.threads.empty() && (everything_ || !options_.target.processes.empty()))
      throw usage_error(formatted("-t cannot be combined with {}", everything_ ? "-a" : "-p"));
    if (output_ == "-") throw usage_error("-o -: standard output is for the findings", "name a file");
    refuse_binary_on_terminal(format_);
  }

  std::string target_words(const std::vector<std::string>& command) const {
    std::vector<std::string> words;
    if (everything_) words.emplace_back("-a");
    if (options_.target.has_descendants) words.emplace_back("--tree");
    for (const pid_t pid : options_.target.processes) words.push_back(formatted("-p {}", pid));
    for (const pid_t tid : options_.target.threads) words.push_back(formatted("-t {}", tid));
    for (const std::string& cgroup : options_.target.cgroups) words.push_back("-G " + shell_word(cgroup));
    if (!command.empty()) words.emplace_back("--");
    for (const std::string& word : command) words.push_back(shell_word(word));
    return join(words, " ");
  }

  void describe_target(const std::vector<std::string>& command, stalls::sample::Session& session) {
    const kernel::Target& target = options_.target;
    std::vector<std::string> names;
    if (target.command)
      names.push_back(formatted("{}[{}]", command[0].substr(command[0].rfind('/') + 1), *target.command));
    std::set<pid_t> children;
    for (const pid_t pid : target.processes) {
      names.push_back(
          formatted("{}[{}]", status_value(formatted("/proc/{}", pid), "Name").value_or(""), pid));
      for (const pid_t child : children_of(pid)) children.insert(child);
    }
    for (const pid_t tid : target.threads)
      names.push_back(
          formatted("{}[{}]", status_value(formatted("/proc/{}", tid), "Name").value_or(""), tid));
    circumstances_.runs_command = target.command.has_value();
    if (!names.empty())
      circumstances_.title = first_few(names, ", ") + (target.has_descendants ? " and its children" : "");

    // We may be one of them, and so may the process that supervises us.
    for (const pid_t known : target.processes) children.erase(known);
    children.erase(::getppid());
    circumstances_.leaves_out_children = !children.empty() && !target.has_descendants;
    if (circumstances_.leaves_out_children)
      session.warn(formatted("the target has {}{} waits count only with --tree", children.size(),
                             children.size() == 1 ? " child, whose" : " children, whose"));
  }

  /// Nothing if none is asked for, or if its file system is part of the stall.
  std::optional<perfdata::Destination> create_recording(stalls::sample::Session& session) const {
    if (output_.empty()) return std::nullopt;
    const auto create = [path = output_] { return perfdata::create_recording(path); };
    auto recording = HelperThread().try_call(create);
    if (!recording) session.warn(formatted("the findings will not be saved: {} does not answer", output_));
    return recording;
  }

  /// Until a signal, or the end of the command or of all `processes`. Returns whether it was the command's.
  bool watch(stalls::sample::Session& session, const StopSignals& signals,
             const std::optional<Workload>& workload, const std::vector<Fd>& processes) {
    const int command = workload ? workload->exit_fd() : -1;
    std::vector<int> ends{signals.fd(), command};
    for (const Fd& process : processes) ends.push_back(process.get());
    ProgressLine progress;
    while (true) {
      const std::set<int> ended = session.collect(ends);
      if (ended.contains(command) || ended.contains(signals.fd())) return ended.contains(command);
      if (std::erase_if(ends, [&](int fd) { return ended.contains(fd); }) > 0 && ends.size() == 2)
        return false;
      std::vector<stalls::LongWaitBlame> long_waits = session.take_long_waits();
      if (!long_waits.empty()) progress.erase();
      show(std::move(long_waits));
      progress.show([&] {
        return formatted("watching: {:.0f} s{}", progress.seconds(),
                         duration_ ? formatted(" of {:.0f}", duration_->count() / 1e9) : "");
      });
    }
  }

  void show(std::vector<stalls::LongWaitBlame> ended) {
    for (stalls::LongWaitBlame& wait : ended) {
      if (format_ == "text") {
        print_data(text_of(wait, circumstances_));
      } else if (long_waits_.size() < long_waits_in_json) {
        long_waits_.push_back(std::move(wait));
      }
    }
  }

  void print_findings(stalls::sample::Session& session) {
    // Unless asked for, locks that are nothing beside the first, or beside the target's time, are only summed
    // up.
    const bool is_brief = format_ == "text" && !top_,
               has_times = !options_.target.is_system_wide() || !options_.target.cgroups.empty();
    stalls::Report findings =
        session.findings(top_.value_or(format_ == "text" ? locks_in_text : locks_in_json),
                         /*with_negligible=*/!is_brief || !has_times || circumstances_.is_narrowed);
    const std::uint64_t least =
        is_brief && !findings.locks.empty() ? findings.locks.front().wait_ns / 100 : 0;
    std::erase_if(findings.locks, [&](const stalls::LockBlame& lock) { return lock.wait_ns < least; });
    if (format_ == "text") return print_data(text_of(findings, circumstances_));
    if (options_.over.count() > 0) findings.long_waits = std::move(long_waits_);
    session.add_timeline(findings);
    print_data(in_format(format_, {&findings}, findings.warnings));
  }

  stalls::sample::Options options_;
  bool everything_ = false;
  std::optional<std::size_t> top_;
  std::optional<Duration> duration_;
  std::string output_, format_;
  std::optional<stalls::sample::Session> session_;
  stalls::Circumstances circumstances_;
  std::vector<stalls::LongWaitBlame> long_waits_;
};

}  // namespace

std::unique_ptr<Command> blame_command() { return std::make_unique<BlameCommand>(); }

}  // namespace lockfilter::cli
