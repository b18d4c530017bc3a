#pragma once

#include <chrono>
#include <span>
#include <unordered_set>

#include "profile/perfdata/kernel_functions.hpp"
#include "profile/perfdata/writer.hpp"

namespace lockfilter::record {

/// Puts in a recording the name of each kernel function that its samples mention.
class KernelFrames {
 public:
  KernelFrames();

  /// False if the kernel hides its addresses from us.
  bool have_names() const { return !functions_.empty(); }
  bool is_in_scheduler(std::uint64_t address) const {
    return address >= scheduler_start_ && address < scheduler_end_;
  }

  /// Says which kernel this is.
  void introduce_kernel(perfdata::Writer& writer) const;
  void introduce(const perfdata::Sample& sample, perfdata::Writer& writer);

 private:
  void introduce(std::uint64_t address, perfdata::Writer& writer);

  perfdata::KernelFunctions functions_;
  std::uint64_t scheduler_start_, scheduler_end_;
  std::unordered_set<std::uint64_t> addresses_seen_, functions_written_;
  std::chrono::steady_clock::time_point next_reading_;
  std::chrono::seconds pause_between_readings_{1};
};

}  // namespace lockfilter::record
