#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/ownership.hpp"
#include "base/suggest.hpp"
#include "base/vectors.hpp"
#include "cli/answers.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/progress_line.hpp"
#include "cli/report_json.hpp"
#include "profile/report/flame_chart.hpp"
#include "profile/report/formats.hpp"
#include "stalls/incidents/collection.hpp"
#include "stalls/incidents/ranking.hpp"
#include "stalls/output/text.hpp"

namespace lockfilter::cli {
namespace {

void keep_only_event(report::Profile& profile, const std::string& event) {
  std::vector<std::string_view> names;
  for (const report::Metric& metric : profile.metrics) {
    const auto parts = split(metric.name, '+');
    if (metric.name == event || (!parts.empty() && parts.front() == event)) {
      profile.samples = metric.samples;
      profile.metrics = {metric};
      return;
    }
    names.push_back(metric.name);
  }
  throw usage_error(formatted("the recording has no samples of '{}'", event),
                    did_you_mean(event, names, names.empty() ? "" : "it has " + join(names, ", ")));
}

/// For the formats that hold one.
const report::Metric& only_metric(report::Profile& profile) {
  if (profile.metrics.empty()) profile.metrics.push_back({.name = "events"});
  if (profile.metrics.size() > 1) {
    profile.warnings.push_back(formatted("this shows {} only; --event chooses another, such as {}",
                                         profile.metrics[0].name, profile.metrics[1].name));
  }
  return profile.metrics.front();
}

/// Ctrl-C reaches a whole pipeline. It stops the recorder, whose last records we then still read.
void outlive_one_interrupt() {
  struct sigaction once {};
  once.sa_handler = [](int) {};
  once.sa_flags = SA_RESETHAND | SA_RESTART;
  if (::isatty(STDIN_FILENO) == 0) ::sigaction(SIGINT, &once, nullptr);
}

void check_debuginfod() {
  const char* urls = std::getenv("DEBUGINFOD_URLS");
  if (trim(urls ? urls : "").empty())
    throw usage_error("--debuginfod has no server to ask", "list some in DEBUGINFOD_URLS");
  if (::dlopen("libdebuginfod.so.1", RTLD_LAZY) == nullptr) {
    throw Error(ErrorKind::failure, "--debuginfod needs libdebuginfod, which cannot be loaded",
                "install it; the tarball's static binary cannot load it at all");
  }
}

std::vector<const stalls::Report*> reports_in(const std::vector<stalls::incidents::Saved>& saved) {
  return transformed<const stalls::Report*>(saved,
                                            [](const stalls::incidents::Saved& each) { return &each; });
}

class ReportCommand : public Command {
 public:
  Description describe() override {
    return {
        "report",
        "Show a recording's time by lock, task and stack, or what watch, blame or why found",
        "lockfilter report --format html -o holders.html",
        {{"-i,--input", "FILE ...",
          "A recording, perf.data by default; or the JSON of watch, blame or why, or folders of it; - is "
          "standard input",
          [this](const std::string& path) { inputs_.push_back(path); }},
         {"-o,--output", "FILE", "Write here instead of to standard output", &output_},
         answer_format_option(format_),
         {"--by",
          "KEY,...",
          "Group by some of lock,comm,pid,tid,cgroup,operation,cause,state,stack",
          [this](const std::string& list) { keys_ = report::parse_keys(list); },
          false,
          {"lock", "comm", "pid", "tid", "cgroup", "operation", "cause", "state", "stack"}},
         {"-e,--event", "NAME", "Show only this event", &event_},
         {"--sort",
          "KEY",
          "Rank the sites of holds by total, count, median, p99 or longest",
          [this](const std::string& name) { set_order(name); },
          false,
          {std::begin(report::hold_order_names), std::end(report::hold_order_names)}},
         {"--lines", "", "Give user frames their file and line, and show inlined calls", &naming_.lines},
         {"--debuginfod", "", "Fetch missing files from the servers in DEBUGINFOD_URLS", &naming_.debuginfod},
         {"--top", "N", "Rows of text for each event; 0 shows all",
          [this](const std::string& text) { set_top(text); }}}};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& /*supervisor*/) override {
    if (inputs_.empty()) inputs_ = {"perf.data"};
    const std::string& path = inputs_.front();
    if (output_ == "-") refuse_binary_on_terminal(format_);
    if (std::error_code unknown;
        inputs_.size() > 1 || (path != "-" && std::filesystem::is_directory(path, unknown))) {
      refuse_options_of_recordings();
      show(read_all_inputs(), false);
      return 0;
    }

    if (path == "-") outlive_one_interrupt();
    const Fd file = path == "-" ? Fd{} : open_input(path);
    const stalls::incidents::Source source =
        file ? stalls::incidents::Source::peek(file.get(), path)
             : stalls::incidents::Source::peek(STDIN_FILENO, "standard input");
    if (source.is_meant_as_reports()) {
      stalls::incidents::Collection collection;
      collection.add(source);
      stalls::incidents::Collection::Result found = std::move(collection).finish();
      refuse_options_of_recordings();
      show(std::move(found), true);
    } else {
      show_recording(source);
    }
    return 0;
  }

 private:
  stalls::incidents::Collection::Result read_all_inputs() const {
    ProgressLine progress;
    std::uint64_t files = 0;
    stalls::incidents::Collection collection([&] {
      ++files;
      progress.show([&] { return formatted("reading: {} files", files); });
    });
    for (const std::string& each : inputs_) collection.add(each);
    return std::move(collection).finish();
  }

  report::Profile read_recording(const stalls::incidents::Source& source) {
    constexpr std::uint64_t samples_between_looks = 256;
    const bool is_trace = format_ == "trace";
    ProgressLine progress;
    std::uint64_t samples = 0;
    return report::read_profile(source.fd, source.name, naming_, source.start,
                                [&](const report::TimedSample& sample) {
                                  if (is_trace) chart_.add(sample);
                                  // A recorder at the other end of a pipe shows its own.
                                  if (++samples % samples_between_looks == 0 && source.fd != STDIN_FILENO)
                                    progress.show([&] { return formatted("reading: {} samples", samples); });
                                });
  }

  void show_recording(const stalls::incidents::Source& source) {
    if (format_ == "trace" && (!keys_.empty() || !event_.empty()))
      throw usage_error("a trace has every sample of every task", "leave out --by and --event");
    if (naming_.debuginfod) check_debuginfod();
    report::Profile profile = read_recording(source);
    if (!event_.empty()) keep_only_event(profile, event_);
    struct stat recording {};
    if (::fstat(source.fd, &recording) != 0) throw errno_error("cannot read {}", source.name);
    redirect_output({recording}, "the recording");
    print(profile);
    print_warnings(profile.warnings);
  }

  void refuse_options_of_recordings() const {
    if (!keys_.empty() || !event_.empty() || naming_.lines || naming_.debuginfod)
      throw usage_error(
          "--by, --event, --lines and --debuginfod are for recordings, not for the JSON of "
          "watch, blame or why");
  }

  void show(stalls::incidents::Collection::Result found, bool is_from_one_file) const {
    redirect_output(found.files, "a report");
    if (found.incidents.empty() && !found.others.empty()) return show_in_turn(found);
    if (!found.others.empty())
      found.warnings.push_back(
          formatted("skipped what blame or why printed, as in {}; give that to report apart from incidents",
                    found.others.front().file));
    const std::vector<stalls::incidents::Saved>& saved = found.incidents;
    const bool is_one = is_from_one_file && saved.size() == 1;
    std::vector<std::string> warnings = found.warnings;
    if (is_one) warnings.insert(warnings.end(), saved.front().warnings.begin(), saved.front().warnings.end());
    print_data(format_ == "json"   ? ranking_json(saved, warnings)
               : format_ == "html" ? page_of(saved, found.warnings)
               : format_ != "text" ? in_format(format_, reports_in(saved), warnings)
               : is_one            ? saved_text(saved.front())
                                   : ranking_text(saved, screen_.rows));
    print_warnings(warnings);
  }

  /// Tasks have no identity from one report to the next, so only stacks are added up.
  void show_in_turn(stalls::incidents::Collection::Result& found) const {
    std::vector<std::string> warnings = found.warnings, texts;
    for (const stalls::incidents::Saved& each : found.others)
      warnings.insert(warnings.end(), each.warnings.begin(), each.warnings.end());
    if (format_ == "text") {
      for (stalls::Report& each : found.others) texts.push_back(saved_text(std::move(each)));
      print_data(join(texts, "\n"));
    } else {
      print_data(in_format(format_, reports_in(found.others), warnings));
    }
    print_warnings(warnings);
  }

  std::string saved_text(stalls::Report saved) const {
    if (saved.command == stalls::Report::Command::blame)
      saved.locks.resize(std::min(saved.locks.size(), screen_.rows));
    return text_of(saved, {.title = "the target", .is_saved = true});
  }

  void set_top(const std::string& text) {
    const auto rows = parse_unsigned(text);
    if (!rows) throw usage_error(formatted("--top: '{}' is not a number", text));
    screen_.rows = *rows == 0 ? std::numeric_limits<std::size_t>::max() : *rows;
  }

  void set_order(const std::string& name) {
    const std::vector names(std::begin(report::hold_order_names), std::end(report::hold_order_names));
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      throw usage_error(formatted("--sort: cannot rank holds by '{}'", name),
                        did_you_mean(name, names, "use " + join(names, ", ")));
    }
    screen_.order = static_cast<report::HoldOrder>(found - names.begin());
  }

  static Fd open_input(const std::string& path) {
    if (::access(path.c_str(), F_OK) != 0) {
      throw usage_error(formatted("there is no recording at {}", path),
                        "make one with lockfilter record, or name one with -i");
    }
    return open_for_reading(path);
  }

  /// The output has the inputs' kernel addresses, so others may read it only if all may read those.
  void redirect_output(const std::vector<struct stat>& inputs, std::string_view what_they_are) const {
    if (output_ == "-") return;
    struct stat existing {};
    const bool exists = ::stat(output_.c_str(), &existing) == 0;
    bool is_public = true;
    for (const struct stat& input : inputs) {
      if (exists && input.st_dev == existing.st_dev && input.st_ino == existing.st_ino)
        throw usage_error(formatted("-o {} would overwrite {}", output_, what_they_are));
      is_public &= S_ISREG(input.st_mode) && (input.st_mode & S_IRGRP) != 0 && (input.st_mode & S_IROTH) != 0;
    }
    const Place place = find_place(output_);
    const Fd file =
        is_public ? open_for_writing(place, output_, O_TRUNC, 0666) : open_private_output(place, output_);
    if (::dup2(file.get(), STDOUT_FILENO) < 0) throw errno_error("cannot create {}", output_);
  }

  report::Keys keys_or(std::string_view usual) const {
    return keys_.empty() ? report::parse_keys(usual) : keys_;
  }

  void print(report::Profile& profile) {
    if (format_ == "json") {
      print_json(profile_json(profile, keys_or("lock,comm,pid,tid,cgroup,state,stack"), screen_.order),
                 profile.warnings);
    } else if (format_ == "folded") {
      print_data(folded(only_metric(profile), keys_or("lock,comm,state")));
    } else if (format_ == "html") {
      print_data(html(profile, only_metric(profile), keys_or("lock,comm")));
    } else if (format_ == "trace") {
      print_data(std::move(chart_).finish(profile));
    } else if (format_ == "pprof") {
      print_data(pprof(profile, only_metric(profile), keys_or("lock,comm,pid,cgroup,state")));
    } else {
      winsize terminal{};
      if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0)
        screen_.columns = terminal.ws_col;
      print_data(text(profile, keys_, screen_));
    }
  }

  std::vector<std::string> inputs_;
  std::string output_ = "-", format_, event_;
  report::Keys keys_;
  report::Screen screen_;
  report::Naming naming_;
  report::FlameChart chart_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace lockfilter::cli
