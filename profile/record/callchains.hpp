#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/perfdata/records.hpp"
#include "profile/record/mapped_files.hpp"
#include "profile/record/options.hpp"
#include "profile/unwind/unwinder.hpp"

namespace lockfilter::record {

/// The stacks that are incomplete, by cause.
struct StackLosses {
  std::uint64_t too_deep = 0;
  std::uint64_t unreadable = 0;      ///< The stack was not in memory, or the task not on a CPU.
  std::uint64_t no_caller = 0;       ///< Code with neither a table nor a frame pointer.
  std::uint64_t no_kernel_part = 0;  ///< The kernel had no buffer free to walk its own stack into.

  std::uint64_t total() const { return too_deep + unreadable + no_caller + no_kernel_part; }
};

/// As the user part of a callchain.
void append_frames(const unwind::Stack& stack, std::vector<std::uint64_t>& chain);

/// Makes each kept sample's callchain: the kernel's part as it came, then the user part, unwound.
/// One that is incomplete ends with truncated_stack_mark, and is counted.
class Callchains {
 public:
  explicit Callchains(const CallGraph& call_graph);

  /// `process` is the sample's, and may be null. `sampled` is false if the task was found asleep.
  void make(const perfdata::Sample& sample, MappedFiles::Process* process, bool sampled,
            std::vector<std::uint64_t>& chain);

  const StackLosses& losses() const { return losses_; }
  std::vector<std::string> warnings() const;

 private:
  /// Returns the counter of the reason why the stack is incomplete, or null.
  std::uint64_t* append_unwound(const unwind::Snapshot& snapshot, MappedFiles::Process& process,
                                std::vector<std::uint64_t>& chain);

  std::uint32_t copy_size_;
  std::size_t kernel_frame_limit_;
  unwind::Unwinder unwinder_;
  StackLosses losses_;
  std::uint64_t made_ = 0;
};

}  // namespace lockfilter::record
