#include "cli/escapes.hpp"

#include <algorithm>
#include <csignal>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "filter/attach/perf_event.hpp"
#include "kernel/event_loop.hpp"

namespace lockfilter::cli {

// In the /proc of another PID namespace, the numbers are those of other processes.
EscapeSearch::EscapeSearch(int command, int requests, const ForeignEvents& events)
    : command_(command),
      requests_(requests),
      events_(events),
      can_search_(proc_folder(open_process(command)) == formatted("/proc/{}", command)) {}

void EscapeSearch::search_if_due() {
  const auto start = std::chrono::steady_clock::now();
  if (!can_search_ || start < due_) return;
  search_below(command_);
  // However many processes there are, this takes at most 2% of a CPU.
  due_ = start + 50 * (std::chrono::steady_clock::now() - start);
}

void EscapeSearch::search_below(int pid) const {
  if (known_.contains(pid)) return;  // Below it is the workload, whose events are its own affair.
  if (has_sampling_event(pid)) {
    // A profiler makes itself known before it opens an event, but we may have yet to read that.
    if (!kernel::await_readable({requests_}, {}).empty()) return;
    ::kill(pid, SIGTERM);
    throw usage_error(
        formatted("process {} records unfiltered, without our preloaded library", pid),
        "have its launcher pass on the environment and the descriptors, in Python with close_fds=False, "
        "or put lockfilter run inside the launcher");
  }
  for (const int child : children_of(pid)) search_below(child);
}

bool EscapeSearch::has_sampling_event(int pid) const {
  try {
    return std::ranges::any_of(copy_events_of(open_process(pid), pid),
                               [this](const Fd& event) { return events_.takes_samples(event.get()); });
  } catch (const Error&) {
    return false;  // It has ended, or is another user's.
  }
}

}  // namespace lockfilter::cli
