#pragma once

#include <vector>

#include "bpf/abi/record.h"
#include "kernel/cgroups.hpp"
#include "profile/perfdata/writer.hpp"
#include "profile/record/callchains.hpp"
#include "profile/record/hold_stacks.hpp"
#include "profile/record/kernel_frames.hpp"
#include "profile/record/long_holds.hpp"
#include "profile/record/matched_locks.hpp"
#include "profile/record/off_cpu.hpp"
#include "profile/record/options.hpp"
#include "profile/record/processes.hpp"

namespace lockfilter::record {

/// Turns what arrives in the rings into a recording. Every kept sample passes through here.
class Transcriber {
 public:
  struct Counts {
    std::uint64_t samples = 0, intervals = 0, off_cpu_ns = 0;
    std::uint64_t holds = 0, open_holds = 0, holds_without_stack = 0;
  };

  /// Among the writer's events.
  struct OwnEvents {
    std::size_t off_cpu, hold;
  };

  Transcriber(perfdata::Writer& writer, const LiveMachine& machine, MatchedLocks& locks,
              HoldStacks& hold_stacks, OwnEvents events, const Options& options);
  Transcriber(const Transcriber&) = delete;
  Transcriber& operator=(const Transcriber&) = delete;

  /// Records must come in order of time.
  void take(const perfdata::Record& record);
  void take(const lf_off_cpu_task& away_task);

  /// Whether samples are waiting for a scan of the open holds.
  bool wants_open_holds(std::uint64_t time) const { return long_holds_ && long_holds_->is_due(time); }
  /// A snapshot that began at `time` found these. All records up to its end must have been taken.
  void settle(const std::vector<lf_off_cpu_task>& open_holds, std::uint64_t time);
  /// For those that are open as the recording ends, before the last records: any of them may end yet.
  void expect(const std::vector<lf_off_cpu_task>& open_holds);
  /// After the last record and the last interval.
  void write_open_holds();

  OffCpuIntervals& intervals() { return intervals_; }
  const OffCpuIntervals& intervals() const { return intervals_; }
  const KernelFrames& kernel_frames() const { return kernel_frames_; }
  const Counts& counts() const { return counts_; }
  const StackLosses& stack_losses() const { return callchains_.losses(); }
  bool is_filling_cache() { return processes_.files().is_filling_cache(); }
  /// Waits for the build-ID cache, and returns the warnings about that, about files and about unwinding.
  std::vector<std::string> finish();

 private:
  void take_return(const perfdata::Sample& from_ring);
  void keep(const perfdata::Sample& from_ring, const lf_kept& fields);
  void describe(const perfdata::Sample& from_ring, const lf_kept& fields);
  void keep_hold(perfdata::Sample from_ring, const lf_kept& fields, bool is_open);
  void trim_off_cpu_stack(KeptSample& kept) const;
  void offer(const KeptSample& kept, std::uint64_t start);
  void write(const KeptSample& kept);

  perfdata::Writer& writer_;
  MatchedLocks& locks_;
  HoldStacks& hold_stacks_;
  OwnEvents events_;
  bool stacks_;
  Processes processes_;
  Callchains callchains_;
  KernelFrames kernel_frames_;
  kernel::Cgroups cgroups_;
  std::unordered_set<std::uint64_t> cgroups_written_;
  OffCpuIntervals intervals_;
  std::optional<LongHolds> long_holds_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, lf_off_cpu_task> open_holds_;  ///< By task and start.
  KeptSample kept_;  ///< Reused, to spare allocations.
  Counts counts_;
};

}  // namespace lockfilter::record
