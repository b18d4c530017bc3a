#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "bpf/abi/blame.h"
#include "profile/record/mapped_files.hpp"
#include "profile/report/symbolizer.hpp"
#include "profile/unwind/unwinder.hpp"

namespace lockfilter::blame {

/// Unwinds and names holders' user stacks, with the recorder's unwinder, and numbers them. 0 stands for none.
///
/// A holder can be any process, so a memory map is read only when a stack of its process comes.
class UserStacks {
 public:
  std::uint32_t number_of(const lf_user_stack& copy);
  /// For a task that is asleep: it reads the stack from here.
  std::uint32_t number_of(const lf_user_context& context);
  std::vector<std::string> frames_of(std::uint32_t number) const;

  std::vector<std::string> warnings() const;

 private:
  struct Process {
    std::uint64_t program = 0;
    std::chrono::steady_clock::time_point read_at;
  };

  std::uint32_t unwind(const lf_user_context& context, std::string_view stack);
  void read_maps_if_stale(const lf_user_context& context);

  record::MappedFiles files_{/*fill_cache=*/false};
  unwind::Unwinder unwinder_;
  std::set<report::Frame> frames_;
  report::Symbolizer symbolizer_{frames_, {}};
  HelperThread reader_;
  std::unordered_map<std::int32_t, Process> processes_;
  std::map<report::Stack, std::uint32_t> numbers_;
  std::vector<const report::Stack*> stacks_;  ///< By number, less 1.
  std::vector<std::string> warnings_;
};

}  // namespace lockfilter::blame
