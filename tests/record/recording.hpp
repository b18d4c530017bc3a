#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <string>

#include "arch/host.hpp"
#include "examples/pin_to_cpu.hpp"
#include "profile/report/profile.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {

inline const std::string workload_path = LOCKFILTER_BINARY_DIR "/tests/record/record_workload";

using RowTest = std::function<bool(const report::Row&)>;

/// Whether a function on the row's stack has a name that starts with `prefix`.
bool calls(const report::Row& row, std::string_view prefix);
RowTest in(std::string_view prefix);
/// For a sample in a system call. The kernel cannot unwind its stack from some places, such as a retpoline.
inline const RowTest has_whole_kernel_stack = in(arch::is_arm64 ? "el0t_64_sync" : "entry_SYSCALL");

/// A run of lockfilter record, and what its file holds.
struct Recording {
  /// `arguments` start with the expression. `meanwhile` runs once recording has started, and ends it by
  /// returning.
  explicit Recording(const Words& arguments, const std::function<void(const Process&)>& meanwhile = {});

  /// Of the first event.
  std::uint64_t samples(const RowTest& test) const;
  std::uint64_t weight(const RowTest& test) const;
  const std::vector<report::Row>& rows() const { return profile.metrics.at(0).rows; }

  Scratch scratch;
  std::string path = scratch.path("perf.data");
  Outcome outcome;
  std::map<std::string, std::uint64_t> summary;
  report::Profile profile;
};
/// As lockfilter report would show it.
std::ostream& operator<<(std::ostream& stream, const Recording& recording);

/// A process with that name, which runs `step` for ever.
std::function<int()> looping(const char* name, const std::function<void()>& step);
void await_name(const Process& process, std::string_view name);

}  // namespace lockfilter::test
