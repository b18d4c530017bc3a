#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "profile/perfdata/writer.hpp"
#include "profile/record/options.hpp"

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
  explicit Recorder(const Options& options);
  ~Recorder();

  void start(perfdata::Destination destination);
  /// Writes what arrives within a tenth of a second. Returns early with one of `fds` that is readable.
  std::optional<int> collect(const std::vector<int>& fds);
  bool target_has_gone();
  Summary finish();

  /// So far.
  Summary summary() const;
  /// It only grows.
  const std::vector<std::string>& warnings() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockfilter::record
