#pragma once

#include "filter/attach/process_variables.hpp"
#include "stalls/model/kernel_facts.hpp"
#include "stalls/sample/user_stacks.hpp"

namespace lockfilter::stalls::sample {

/// What a waiter's stack has told of a futex whose words do not show a lock.
struct FutexVerdict {
  enum class Kind { lock, seems_idle, idle_again };

  Address key = 0;
  Kind kind = Kind::lock;
};

/// Names the locks that futexes are words of.
class Futexes {
 public:
  Futexes(const LiveMachine& machine, UserStacks& stacks, ProcessVariables& variables)
      : machine_(machine), stacks_(stacks), variables_(variables) {}

  /// The sample's bytes are an lf_futex_sample.
  ObjectPtr describe(const kernel::WaiterSample& waiter_sample, ObjectPtr before);
  /// Since the last call.
  std::vector<FutexVerdict> take_verdicts() { return std::exchange(verdicts_, {}); }

 private:
  std::uint32_t stack_of(const lf_futex_sample& futex, std::vector<Address>& places);
  ObjectPtr name_lock(const lf_futex_sample& futex, std::uint32_t stack, kernel::LockObject object);
  bool is_lock(const lf_futex_sample& futex, std::uint32_t stack, std::span<const Address> places) const;

  const LiveMachine& machine_;
  UserStacks& stacks_;
  ProcessVariables& variables_;
  std::vector<FutexVerdict> verdicts_;
};

}  // namespace lockfilter::stalls::sample
