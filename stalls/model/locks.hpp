#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "stalls/model/kernel_facts.hpp"

namespace lockfilter::stalls {

/// Turns the addresses in reports into locks, with what a waiter's stack and the lock's memory told while it
/// lived.
class Locks {
 public:
  struct Description {
    Address caller = 0;  ///< In the first function that was seen to wait for it.
    std::string slab_cache;
    std::optional<LockKind> kind;  ///< On PREEMPT_RT, whose tracepoints report several alike.
    ObjectPtr object;
    std::uint32_t generation = 0;
    std::uint64_t since = 0;        ///< When this generation was first seen.
    std::uint64_t searched_at = 0;  ///< For its object, in vain.

    bool is_idle() const { return object && object->is_idle; }
  };

  explicit Locks(KernelFacts& kernel) : kernel_(kernel) {}

  /// Takes in a sample of a lock's waiter. One with no class of lock has only the waiter's stack.
  void describe(const lf_waiter_stack& waiter_sample);

  /// What is known of the lock that was at that address at `time`.
  const Description& description_of(Address lock, std::uint64_t time) const;
  LockId id_of(const lf_lock_id& lock, std::uint64_t time) const;

 private:
  using Generations = std::vector<Description>;  ///< The latest few, oldest first.

  Generations& generations_at(Address lock);
  Description caller_and_kind(std::span<const __u64> frames) const;
  LockKind kind_of(const lf_lock_id& lock, const Description& description) const;
  ObjectPtr object_in(const lf_waiter_stack& waiter_sample, const Description& seen, const ObjectPtr& before);

  KernelFacts& kernel_;
  std::unordered_map<Address, Generations> recent_, older_;
};

}  // namespace lockfilter::stalls
