// lockfilter run: filters an unmodified profiler from its first sample.
#include "base/errors.hpp"
#include "cli/commands.hpp"
#include "cli/escapes.hpp"
#include "cli/filtering.hpp"
#include "cli/own_process.hpp"
#include "cli/preload.hpp"
#include "cli/supervisor.hpp"
#include "cli/task_wait.hpp"
#include "cli/workload.hpp"
#include "filter/attach/perf_event.hpp"
#include "kernel/event_loop.hpp"

namespace lockfilter::cli {
namespace {

class RunCommand : public Command {
 public:
  Description describe() override {
    std::vector<Option> options{expression_argument()};
    events_.add_options(options);
    return {"run", "Run perf, or another profiler, and filter its samples from the first",
            "lockfilter run 'lock_held(cgroup_mutex)' -- perf record -a -g -- sleep 5", options, true};
  }

  int run(const std::vector<std::string>& command, Supervisor& supervisor) override {
    if (command.empty()) throw usage_error("there is no command to run", "add one: -- perf record ...");
    supervisor.expect_progress(events_.duration());
    const Preload preload(command.front());
    StopSignals signals;
    Workload profiler(command, signals, supervisor, [&preload] { preload.install(); });
    prepare_for_long_run();
    events_.check(expression());
    profiler.start();
    events_.load();  // The profiler's first event waits for this.

    supervisor.expect_to_await_streams();
    serve_until_exit(preload, profiler, signals);
    const int status = profiler.wait();
    events_.note_end_of_profiler();
    if (events_.count() > 0) {
      events_.print_counters();
      return status;
    }
    const std::string fault = command.front() + " opened no sampling event that could be filtered";
    if (status == 0) {
      throw usage_error(
          fault, "run perf record directly; if it did record, as through sudo, that recording is unfiltered");
    }
    print_warnings({fault});
    return status;
  }

 private:
  void serve_until_exit(const Preload& preload, const Workload& profiler, StopSignals& signals) {
    constexpr std::chrono::milliseconds between_checks{50};
    EscapeSearch escapes(profiler.pid(), preload.fd(), events_);
    std::optional<TaskWatch> ending;
    for (std::set<int> readable; !readable.contains(profiler.exit_fd());) {
      readable = kernel::await_readable({preload.fd(), signals.fd(), profiler.exit_fd()}, between_checks);
      if (readable.contains(preload.fd())) {
        Preload::Request request = preload.receive();
        escapes.add_known_profiler(request.sender);
        serve(request, signals);
      }
      if (readable.contains(signals.fd())) {
        profiler.forward(read_signal(signals.fd()));
        if (!ending) ending.emplace();
      }
      escapes.search_if_due();
      // A profiler may take minutes to finish its file, but need not be waited for if it is stuck.
      if (const TaskWait wait = ending ? ending->check(profiler.pid()) : TaskWait{};
          !wait.is_interruptible && wait.length > std::chrono::seconds{10})
        throw Error(ErrorKind::failure,
                    "gave up on the profiler, which is waiting " + describe_wait(profiler.pid()));
    }
  }

  void serve(Preload::Request& request, StopSignals& signals) {
    constexpr int max_attempts = 20;
    if (const auto replacement = events_.replacement_for(request.attr)) {
      request.attr = *replacement;
      return request.answer(SHIM_OPEN_AGAIN);
    }
    try {
      if (request.event && events_.add(request.event.get()) && events_.count() == 1)
        signals.stop_after(events_.duration());
      attempts_ = 0;
      request.answer(SHIM_GO_ON);
    } catch (const Error& error) {
      const bool may_retry =
          dynamic_cast<const InheritedCopies*>(&error) != nullptr && ++attempts_ < max_attempts;
      request.answer(may_retry ? SHIM_OPEN_AGAIN : SHIM_EXIT);
      if (!may_retry) throw;
    }
  }

  ForeignEvents events_;
  int attempts_ = 0;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<RunCommand>(); }

}  // namespace lockfilter::cli
