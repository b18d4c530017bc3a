#pragma once

#include <vector>

#include "bpf/abi/record.h"
#include "profile/perfdata/writer.hpp"
#include "profile/record/callchains.hpp"
#include "profile/record/kernel_frames.hpp"
#include "profile/record/matched_locks.hpp"
#include "profile/record/off_cpu.hpp"
#include "profile/record/options.hpp"
#include "profile/record/processes.hpp"
#include "session/cgroups.hpp"

namespace lockfilter::record {

/// Turns what arrives in the rings into a recording. Every kept sample passes through here.
class Transcriber {
 public:
  struct Counts {
    std::uint64_t samples = 0, intervals = 0, off_cpu_ns = 0;
  };

  /// `off_cpu_event` is the writer's event for intervals off the CPU.
  Transcriber(perfdata::Writer& writer, const LiveMachine& machine, MatchedLocks& locks,
              std::size_t off_cpu_event, const Options& options);
  Transcriber(const Transcriber&) = delete;
  Transcriber& operator=(const Transcriber&) = delete;

  /// Records must come in order of time.
  void take(const perfdata::Record& record);
  void take(const lf_absent& absent);

  OffCpuIntervals& intervals() { return intervals_; }
  const KernelFrames& kernel_frames() const { return kernel_frames_; }
  const Counts& counts() const { return counts_; }
  const StackLosses& stack_losses() const { return callchains_.losses(); }
  bool is_filling_cache() { return processes_.files().is_filling_cache(); }
  /// Waits for the build-ID cache, and returns the warnings about that, about files and about unwinding.
  std::vector<std::string> finish();

 private:
  void take_return(const perfdata::Sample& from_ring);
  void keep(const perfdata::Sample& from_ring, const lf_kept& fields);
  void take_stack(const perfdata::Sample& from_ring, KeptSample& kept);
  void trim_stack_of_absence(KeptSample& kept) const;
  void write(const KeptSample& kept);

  perfdata::Writer& writer_;
  MatchedLocks& locks_;
  std::size_t off_cpu_event_;
  bool stacks_;
  Processes processes_;
  Callchains callchains_;
  KernelFrames kernel_frames_;
  session::Cgroups cgroups_;
  std::unordered_set<std::uint64_t> cgroups_written_;
  OffCpuIntervals intervals_;
  KeptSample kept_;  ///< Reused, to spare allocations.
  Counts counts_;
};

}  // namespace lockfilter::record
