#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/ownership.hpp"
#include "base/suggest.hpp"
#include "base/system_error.hpp"
#include "cli/commands.hpp"
#include "cli/incident_json.hpp"
#include "cli/output.hpp"
#include "cli/report_json.hpp"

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
  throw Error(ErrorKind::usage, concat("the recording has no samples of '", event, "'"),
              did_you_mean(event, names, names.empty() ? "" : "it has " + join(names, ", ")));
}

/// For the formats that hold one.
const report::Metric& only_metric(report::Profile& profile) {
  if (profile.metrics.empty()) profile.metrics.push_back({.name = "events"});
  if (profile.metrics.size() > 1) {
    profile.warnings.push_back(concat("this shows ", profile.metrics[0].name,
                                      " only; --event chooses another, such as ", profile.metrics[1].name));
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
    throw Error(ErrorKind::usage, "--debuginfod has no server to ask", "list some in DEBUGINFOD_URLS");
  if (::dlopen("libdebuginfod.so.1", RTLD_LAZY) == nullptr) {
    throw Error(ErrorKind::failure, "--debuginfod needs libdebuginfod, which cannot be loaded",
                "install it; the tarball's static binary cannot load it at all");
  }
}

class Report : public Command {
 public:
  Description describe() override {
    return {
        "report",
        "Show a recording's time by lock, task and stack, or watch's incidents",
        "lockfilter report --format html -o holders.html",
        {{"-i,--input", "FILE",
          "A recording, perf.data by default or - for standard input; or an incident, or a folder of them",
          &input_},
         {"-o,--output", "FILE", "Write here instead of to standard output", &output_},
         format_option(format_, {"text", "json", "folded", "pprof", "html"}),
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
    if (input_ != "-" && incidents::names_incidents(input_)) return show_incidents();
    if (format_ == "pprof" && output_ == "-" && ::isatty(STDOUT_FILENO) != 0) {
      throw Error(ErrorKind::usage, "the pprof format is binary", "name a file with -o");
    }
    if (naming_.debuginfod) check_debuginfod();
    const Fd input = open_input();
    report::Profile profile =
        report::read_profile(input.get(), input_ == "-" ? "standard input" : input_, naming_);
    if (!event_.empty()) keep_only_event(profile, event_);
    if (output_ != "-") {
      refuse_to_overwrite(input);
      redirect_output();
    }
    print(profile);
    print_warnings(profile.warnings);
    return 0;
  }

 private:
  int show_incidents() {
    if (format_ == "pprof" || !keys_.empty() || !event_.empty() || naming_.lines || naming_.debuginfod)
      throw Error(ErrorKind::usage,
                  "--by, --event, --lines, --debuginfod and pprof are for recordings, not incidents");
    std::vector<std::string> warnings;
    const std::vector<incidents::Saved> saved = incidents::read_all(input_, warnings);
    const bool is_one = saved.size() == 1 && saved.front().file == input_;
    if (is_one) warnings = saved.front().warnings;
    for (const incidents::Saved& incident : saved) refuse_to_overwrite(incident.file);
    if (output_ != "-") redirect_output();
    if (format_ == "json") {
      print_json(ranking_json(saved), warnings);
    } else if (format_ == "html") {
      print_data(page_of(saved, warnings));
    } else if (format_ == "folded") {
      print_data(incidents::folded(saved));
    } else {
      print_data(is_one ? text_of(saved.front()) : ranking_text(saved, screen_.rows));
    }
    print_warnings(warnings);
    return 0;
  }

  void refuse_to_overwrite(const std::string& incident) const {
    std::error_code absent;
    if (output_ != "-" && std::filesystem::equivalent(incident, output_, absent))
      throw Error(ErrorKind::usage, concat("-o ", output_, " would overwrite an incident"));
  }

  void set_top(const std::string& text) {
    const auto rows = parse_unsigned(text);
    if (!rows) throw Error(ErrorKind::usage, concat("--top: '", text, "' is not a number"));
    screen_.rows = *rows == 0 ? std::numeric_limits<std::size_t>::max() : *rows;
  }

  void set_order(const std::string& name) {
    const std::vector names(std::begin(report::hold_order_names), std::end(report::hold_order_names));
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      throw Error(ErrorKind::usage, concat("--sort: cannot rank holds by '", name, "'"),
                  did_you_mean(name, names, "use " + join(names, ", ")));
    }
    screen_.order = static_cast<report::HoldOrder>(found - names.begin());
  }

  Fd open_input() const {
    if (input_ == "-") {
      outlive_one_interrupt();
      return Fd{::dup(STDIN_FILENO)};
    }
    if (::access(input_.c_str(), F_OK) != 0) {
      throw Error(ErrorKind::usage, concat("there is no recording at ", input_),
                  "make one with lockfilter record, or name one with -i");
    }
    return open_for_reading(input_);
  }

  void refuse_to_overwrite(const Fd& input) const {
    struct stat recording {
    }, existing{};
    if (::fstat(input.get(), &recording) == 0 && ::stat(output_.c_str(), &existing) == 0 &&
        recording.st_dev == existing.st_dev && recording.st_ino == existing.st_ino) {
      throw Error(ErrorKind::usage, concat("-o ", output_, " would overwrite the recording"));
    }
  }

  void redirect_output() const {
    const Fd file = open_for_writing(find_place(output_), output_, O_TRUNC, 0666);
    if (::dup2(file.get(), STDOUT_FILENO) < 0) throw errno_error("cannot create ", output_);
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
    } else if (format_ == "pprof") {
      print_data(pprof(profile, only_metric(profile), keys_or("lock,comm,pid,cgroup,state")));
    } else {
      winsize terminal{};
      if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0)
        screen_.columns = terminal.ws_col;
      print_data(text(profile, keys_, screen_));
    }
  }

  std::string input_ = "perf.data", output_ = "-", format_, event_;
  report::Keys keys_;
  report::Screen screen_;
  report::Naming naming_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace lockfilter::cli
