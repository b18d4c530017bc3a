// lockfilter attach: filters the events of a profiler that is already running.
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include <set>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "cli/commands.hpp"
#include "cli/filtering.hpp"
#include "cli/own_process.hpp"
#include "cli/stop_signals.hpp"
#include "cli/supervisor.hpp"
#include "filter/attach/perf_event.hpp"
#include "kernel/event_loop.hpp"

namespace lockfilter::cli {
namespace {

constexpr std::chrono::milliseconds between_scans{500};

class AttachCommand : public Command {
 public:
  Description describe() override {
    const auto parse_pid = [this](const std::string& text) { pid_ = parse_task(text, "--perf-pid"); };
    std::vector<Option> options{expression_argument(),
                                {"--perf-pid", "PID", "The profiler's process", parse_pid, true}};
    events_.add_options(options);
    return {"attach", "Filter the samples of a running perf, or another profiler",
            "lockfilter attach 'lock_held(rtnl_mutex)' --perf-pid $(pidof perf)", options};
  }

  int run(const std::vector<std::string>& /*workload*/, Supervisor& supervisor) override {
    supervisor.expect_progress(events_.duration());
    profiler_ = open_process(pid_);
    prepare_for_long_run();
    StopSignals signals;
    events_.check(expression());
    events_.load();
    attach_to_new_events();
    if (events_.count() == 0) {
      throw usage_error(
          formatted("process {}{}", pid_,
                    known_ids_.empty() ? " has no perf events" : " has only counting and dummy events"),
          "give the pid of a perf record that has started, or use lockfilter run");
    }
    print_note(formatted("filtering {}{} of process {} from now on", events_.count(),
                         events_.count() == 1 ? " event" : " events", pid_));
    signals.stop_after(events_.duration());

    // The profiler may not have opened all its events yet.
    std::set<int> ended;
    while ((ended = kernel::await_readable({profiler_.get(), signals.fd()}, between_scans)).empty())
      attach_to_new_events();
    supervisor.expect_to_await_streams();
    events_.print_counters();
    if (!ended.contains(profiler_.get())) print_note(formatted("process {} goes on unfiltered", pid_));
    return 0;
  }

 private:
  std::vector<Fd> profiler_events() const {
    try {
      return copy_events_of(profiler_, pid_);
    } catch (const Error&) {
      if (events_.count() == 0) throw;
      return {};  // An exiting process's folder becomes root's.
    }
  }

  void attach_to_new_events() {
    for (const Fd& event : profiler_events()) {
      std::uint64_t id = 0;
      if (::ioctl(event.get(), PERF_EVENT_IOC_ID, &id) == 0 && known_ids_.insert(id).second)
        events_.add(event.get());
    }
  }

  int pid_ = 0;
  Fd profiler_;
  std::set<std::uint64_t> known_ids_;
  ForeignEvents events_;
};

}  // namespace

std::unique_ptr<Command> attach_command() { return std::make_unique<AttachCommand>(); }

}  // namespace lockfilter::cli
