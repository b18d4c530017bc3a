#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/perfdata/records.hpp"
#include "profile/record/call_graph.hpp"
#include "profile/record/mapped_files.hpp"
#include "profile/unwind/unwinder.hpp"

namespace lockfilter::record {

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
