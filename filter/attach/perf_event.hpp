#pragma once

#include <linux/perf_event.h>

#include "filter/attach/live_machine.hpp"
#include "filter/compile/event_check.hpp"

namespace lockfilter {

/// A fresh event for the same tasks would not have this fault.
struct InheritedCopies : Error {
  explicit InheritedCopies(const std::string& message)
      : Error(ErrorKind::usage, message,
              "start perf with lockfilter run, use perf record -a, or accept their samples with "
              "--allow-unfiltered") {}
};

struct TakesNoSamples : Error {
  TakesNoSamples()
      : Error(ErrorKind::usage, "the event takes no samples",
              "a counting or dummy event cannot be filtered") {}
};

/// The event behind a descriptor of ours. The kernel has no call that describes one, so this reads it.
class PerfEvent {
 public:
  enum class Source { overflow, shared_tracepoint, private_probe };

  PerfEvent(const LiveMachine& machine, int fd);

  const perf_event_attr& attr() const { return attr_; }
  const Pmu& pmu() const { return pmu_; }
  Source source() const { return source_; }
  /// For a tracepoint.
  bool is_on_syscall() const;
  /// Copies that tasks have inherited and that do not run the event's program.
  std::size_t unfiltered_copies() const;

 private:
  const LiveMachine& machine_;
  Address event_ = 0;
  perf_event_attr attr_{};
  Pmu pmu_;
  Source source_ = Source::overflow;
};

/// Our own descriptors for the events of the process behind `pidfd`. Throws if that is forbidden.
std::vector<Fd> copy_events_of(const Fd& pidfd, int pid);

}  // namespace lockfilter
