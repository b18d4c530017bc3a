#pragma once

#include <unordered_set>

#include "kernel/symbols.hpp"
#include "profile/perfdata/writer.hpp"

namespace lockfilter::record {

/// Puts in a recording the name of each kernel function that its samples mention.
class KernelFrames {
 public:
  /// False if the kernel hides its addresses from us.
  bool have_names() const { return !symbols_.known().empty(); }
  bool is_in_scheduler(std::uint64_t address) const { return symbols_.known().is_in_scheduler(address); }
  /// Whether it is in a lock function, or on the way from there to our hook.
  bool is_in_lock_hook(std::uint64_t address) const;
  /// Whether it is where a lock function calls its hooks, before it does anything else.
  bool is_hook_site(std::uint64_t address) const;

  /// Says which kernel this is.
  void introduce_kernel(perfdata::Writer& writer) const;
  void introduce(const perfdata::Sample& sample, perfdata::Writer& writer);

 private:
  void introduce(std::uint64_t address, perfdata::Writer& writer);

  kernel::Symbols symbols_{kallsyms::Functions::running()};
  std::unordered_set<std::uint64_t> addresses_seen_, functions_written_;
};

}  // namespace lockfilter::record
