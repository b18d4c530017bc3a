// Tells from the stack of a task that runs on another CPU whether it spins for a lock. bpf/kernel/spins.h
// does the same from a sample.
#pragma once

#include "filter/attach/old_waits.hpp"

namespace lockfilter {

class SpinnerSearch {
 public:
  struct Runner {
    Address task = 0;
    std::uint64_t switches = 0;
    unsigned cpu = 0;
    Address stack_end = 0;
  };

  explicit SpinnerSearch(const LiveMachine& machine)
      : structs_{machine.kernel().types(), machine.memory()}, functions_(machine.functions()) {}

  /// The lock that it spins for.
  std::optional<OldWait> find(const Runner& runner) const;
  /// Whether it has been working on the lock or on the struct around that, as a holder would.
  bool has_at_hand(const Runner& runner, Address lock) const;
  /// As much of its stack as any spin takes.
  std::vector<__u64> words_of(const Runner& runner) const;

 private:
  std::optional<OldWait> find_sleeping_lock(const Runner& runner, std::span<const __u64> words,
                                            bool is_in_queue) const;
  std::optional<OldWait> find_spinning_lock(const Runner& runner, std::span<const __u64> registers,
                                            lf_class lock_class) const;

  kallsyms::StructReader structs_;
  const kallsyms::Functions& functions_;
};

}  // namespace lockfilter
