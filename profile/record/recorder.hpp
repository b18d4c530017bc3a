#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/cpus.hpp"
#include "profile/record/event_filter.hpp"
#include "profile/record/probes.hpp"
#include "profile/record/sampling.hpp"
#include "profile/record/transcriber.hpp"

namespace lockfilter::record {

struct Summary {
  std::uint64_t duration_ns = 0, bytes = 0;
  std::uint64_t seen = 0, samples = 0;  ///< On the CPU: taken, and written.
  std::uint64_t intervals = 0;
  std::optional<std::uint64_t> off_cpu_ns;  ///< Their total length, if they are recorded.
  std::optional<std::uint64_t> holds;       ///< If they are recorded.
  std::uint64_t open_holds = 0;             ///< Those of them that had not ended.
  std::uint64_t unmatched_ends = 0;         ///< Releases whose hold has no known start.
  std::uint64_t holds_without_stack = 0;

  std::uint64_t lost = 0;               ///< Samples and intervals that reached no ring.
  std::uint64_t lost_without_ring = 0;  ///< Those of them whose CPU had been offline.
  std::uint64_t unended = 0;            ///< Intervals dropped because their end was lost, or not reported.
  std::uint64_t lost_task_records = 0;  ///< Of forks, execs and mappings. Known at the end.
  std::uint64_t undecided = 0;          ///< Samples and intervals dropped because the answer was unknown.
  std::uint64_t missed = 0;             ///< Lock operations that hooks did not see.
  std::uint64_t throttled = 0;          ///< Times that the kernel paused an event for firing too often.
  StackLosses stacks;
  /// Runs of our programs that the kernel skipped, for any task. Known at the end.
  std::uint64_t skipped_forks = 0, skipped_syscalls = 0;
};

/// Records a target: construct, start(), collect() until it is time to stop, finish().
class Recorder {
 public:
  /// Does all that can be refused.
  explicit Recorder(Options given);

  void start(perfdata::Destination destination);
  /// Writes what arrives within a tenth of a second. Returns early with one of `fds` that is readable.
  std::optional<int> collect(const std::vector<int>& fds);
  bool target_has_gone() { return sampling_.target_has_gone(); }
  Summary finish();

  /// So far.
  Summary summary() const;
  /// It only grows.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void add_cpu(int cpu);
  void transcribe_until(std::uint64_t time);
  void write_warnings_from(std::size_t first);
  void write_lost(std::uint64_t total);
  void check_clock_kept_up(std::uint64_t ticks);

  // In the order in which they are set up.
  const Options options_;
  const kernel::Target& target_ = check_exists(options_.target);
  std::vector<std::string> warnings_;
  std::vector<Event> events_ = parse_events(options_.events, options_.rate, warnings_);
  const bool off_cpu_ = !options_.on_cpu_only && std::ranges::any_of(events_, [](const Event& event) {
    return event.nanoseconds.has_value();
  });
  const Kernel kernel_ = Kernel::running(options_.system_map);
  Engine engine_{compile_for_events(options_.expression, kernel_, events_,
                                    {off_cpu_, options_.holds, options_.shortest_hold != 0, options_.stacks},
                                    warnings_)};
  MatchedLocks locks_{engine_.plan()};
  kernel::Hotplug hotplug_;
  Rings rings_{hotplug_.first_cpus(), options_.stacks, options_.stacks ? options_.call_graph.copy_size : 0,
               options_.ring_size};
  HoldStacks hold_stacks_{options_.holds && options_.stacks};
  Probes probes_{engine_, options_, events_, rings_, hold_stacks_};
  Sampling sampling_{target_, events_, rings_, probes_, warnings_};

  std::optional<perfdata::Writer> writer_;
  std::optional<Transcriber> transcriber_;
  std::uint64_t start_time_ = 0, end_time_ = 0, lost_written_ = 0;
  /// A scan of the open holds, which waits for the ends of those that it came too late for.
  struct HoldScan {
    std::uint64_t start;
    std::vector<lf_off_cpu_task> holds;
    std::uint64_t end;
  };
  std::optional<HoldScan> hold_scan_;
};

}  // namespace lockfilter::record
