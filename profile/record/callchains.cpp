#include "profile/record/callchains.hpp"

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/record/stack_copies.hpp"

namespace lockfilter::record {
namespace {

std::size_t read_kernel_frame_limit() {
  const std::string setting = try_read_file("/proc/sys/kernel/perf_event_max_stack").value_or("");
  return parse_unsigned(trim(setting)).value_or(PERF_MAX_STACK_DEPTH);
}

bool is_frame(std::uint64_t entry) { return entry < PERF_CONTEXT_MAX; }

}  // namespace

void append_frames(const unwind::Stack& stack, std::vector<std::uint64_t>& chain) {
  for (const unwind::Frame& frame : stack.frames) {
    // To a reader, the address after a context mark is exact and the others are return addresses.
    if (frame.interrupted) chain.push_back(PERF_CONTEXT_USER);
    chain.push_back(frame.pc);
  }
}

Callchains::Callchains(const CallGraph& call_graph)
    : copy_size_(call_graph.copy_size),
      kernel_frame_limit_(read_kernel_frame_limit()),
      unwinder_(call_graph.tables) {}

void Callchains::make(const perfdata::Sample& sample, MappedFiles::Process* process, bool sampled,
                      std::vector<std::uint64_t>& chain) {
  ++made_;
  const auto given = sample.callchain;
  const auto user_part = std::ranges::find(given, std::uint64_t{PERF_CONTEXT_USER});
  const bool at_limit =
      static_cast<std::size_t>(std::ranges::count_if(given, is_frame)) >= kernel_frame_limit_;
  chain.assign(given.begin(), user_part);
  if (given.empty() && sample.in_kernel) {
    ++losses_.no_kernel_part;
    chain = {PERF_CONTEXT_KERNEL, sample.ip};
  }

  std::uint64_t* loss = nullptr;
  auto snapshot = process ? snapshot_of(sample) : std::nullopt;
  if (!sampled) {
    if (process) loss = &losses_.unreadable;
  } else if (!snapshot) {
    chain.insert(chain.end(), user_part, given.end());
    if (at_limit) loss = &losses_.too_deep;
  } else if (!snapshot->stack.empty() || (user_part != given.end() && !process->may_be_in_exec)) {
    // What is left out here is a task between two programs, or exiting: it has no user stack.
    if (user_part != given.end()) snapshot->frame_pointer_chain = {user_part + 1, given.end()};
    loss = append_unwound(*snapshot, *process, chain);
  }
  if (loss == nullptr) return;
  ++*loss;
  chain.insert(chain.end(), {PERF_CONTEXT_USER, perfdata::truncated_stack_mark});
}

std::uint64_t* Callchains::append_unwound(const unwind::Snapshot& snapshot, MappedFiles::Process& process,
                                          std::vector<std::uint64_t>& chain) {
  process.may_be_in_exec = false;
  const unwind::Stack stack = unwinder_.unwind(process.code, snapshot);
  append_frames(stack, chain);
  if (stack.ending == unwind::Ending::complete) return nullptr;
  if (stack.ending == unwind::Ending::no_caller) return &losses_.no_caller;
  // The copy stops at a page that is not in memory. The largest is also cut to fit in a record.
  constexpr std::size_t surely_fits = 48 << 10;
  const bool is_whole_copy = snapshot.stack.size() >= std::min<std::size_t>(copy_size_, surely_fits);
  return is_whole_copy || stack.frames.size() == unwind::Unwinder::max_frames ? &losses_.too_deep
                                                                              : &losses_.unreadable;
}

std::vector<std::string> Callchains::warnings() const {
  std::vector<std::string> warnings = unwinder_.warnings();
  if (losses_.too_deep * 100 > made_ && copy_size_ > 0 && copy_size_ < 63 << 10) {
    warnings.push_back(formatted(
        "{} of {} stacks go on beyond the {} bytes that were copied; raise that with --call-graph auto,64K",
        losses_.too_deep, made_, copy_size_));
  }
  return warnings;
}

}  // namespace lockfilter::record
