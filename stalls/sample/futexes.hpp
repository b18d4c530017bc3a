#pragma once

#include "filter/attach/process_variables.hpp"
#include "stalls/model/kernel_facts.hpp"
#include "stalls/sample/user_stacks.hpp"

namespace lockfilter::stalls::sample {

struct IdleFutex {
  Address key = 0;
  /// Not if it goes by a stack that was read later, when the wait may have been over.
  bool is_certain = true;
};

/// Names the locks that futexes are words of.
class Futexes {
 public:
  Futexes(const LiveMachine& machine, UserStacks& stacks, ProcessVariables& variables)
      : machine_(machine), stacks_(stacks), variables_(variables) {}

  /// The sample's bytes are an lf_futex_sample.
  ObjectPtr describe(const kernel::WaiterSample& waiter_sample, ObjectPtr before);
  /// The futexes that have turned out to be no locks since the last call.
  std::vector<IdleFutex> take_idle() { return std::exchange(idle_, {}); }

 private:
  bool is_lock(const lf_futex_sample& futex, std::uint32_t stack, std::span<const Address> places) const;

  const LiveMachine& machine_;
  UserStacks& stacks_;
  ProcessVariables& variables_;
  std::vector<IdleFutex> idle_;
};

}  // namespace lockfilter::stalls::sample
