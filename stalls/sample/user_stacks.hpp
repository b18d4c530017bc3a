#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "bpf/abi/blame.h"
#include "filter/attach/user_memory.hpp"
#include "profile/record/mapped_files.hpp"
#include "profile/report/symbolizer.hpp"
#include "profile/unwind/unwinder.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::sample {

/// Unwinds and names holders' user stacks, with the recorder's unwinder, and numbers them. 0 stands for none.
///
/// A holder can be any process, so a memory map is read only when a stack of its process comes.
class UserStacks {
 public:
  /// What a recording needs to name a stack again.
  struct Addresses {
    std::vector<std::uint64_t> callchain;
    std::shared_ptr<const std::vector<perfdata::Mmap>> maps;
  };

  explicit UserStacks(const LiveMachine& machine) : machine_(machine) {}

  std::uint32_t number_of(const lf_user_stack& copy);
  /// Unwinds a task that is asleep, by reading its stack from user space.
  std::uint32_t number_of(const lf_user_context& context, std::vector<Address>* places = nullptr);
  /// The same, but 0 if the task has run since it had that count of context switches.
  std::uint32_t number_if_stayed(const lf_user_context& context, std::uint64_t switches,
                                 std::vector<Address>* places = nullptr);
  /// `stack` is from the stack pointer on. `places` gets the address in each frame, leaf first.
  std::uint32_t number_of(const lf_user_context& context, std::string_view stack,
                          std::vector<Address>* places = nullptr);
  /// Whether its process still runs that program, so that its mm is not another's.
  bool is_current(const lf_user_context& context) const;

  /// The innermost that is not in the language's own libraries.
  std::string function_of(std::uint32_t number) const;
  std::vector<std::string> frames_of(std::uint32_t number) const;
  /// Only the innermost ones, up to the first that is not in glibc.
  std::vector<std::string> frames_in_glibc(std::uint32_t number) const;

  /// From now on.
  void keep_addresses() { keeps_addresses_ = true; }
  /// Of the first stack that had those frames. Null if they were not kept.
  const Addresses* addresses_of(const std::vector<std::string>& frames) const;

  std::vector<std::string> warnings();

 private:
  struct Process {
    std::uint64_t program = 0;
    std::chrono::steady_clock::time_point read_at;
    std::shared_ptr<std::vector<perfdata::Mmap>> maps;  ///< Only if addresses are kept.
  };

  std::string stack_of(const lf_user_context& context) const;
  void read_maps_if_stale(const lf_user_context& context);

  const LiveMachine& machine_;
  record::MappedFiles files_{/*fill_cache=*/false};
  unwind::Unwinder unwinder_;
  std::set<report::Frame> frames_;
  report::Symbolizer symbolizer_{frames_, {}};
  std::unordered_map<std::int32_t, Process> processes_;
  std::map<report::Stack, std::uint32_t> numbers_;
  std::vector<const report::Stack*> stacks_;  ///< By number, less 1.
  bool keeps_addresses_ = false;
  std::map<std::vector<std::string>, Addresses> addresses_;
  std::vector<std::string> warnings_;
};

}  // namespace lockfilter::stalls::sample
