#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "bpf/abi/waits.h"
#include "waits/kernel.hpp"

namespace lockfilter::waits {

/// Turns the addresses in reports into locks, with what a waiter's stack and the lock's memory told while it
/// lived.
class Locks {
 public:
  struct Description {
    Address caller = 0;  ///< In the first function that was seen to wait for it.
    std::string slab_cache;
    std::optional<LockKind> kind;  ///< On PREEMPT_RT, whose tracepoints report several alike.
    std::uint32_t generation = 0;
  };

  explicit Locks(KernelFacts& kernel) : kernel_(kernel) {}

  /// `frames` are those of a task that waits for it now, leaf first.
  void describe(Address lock, std::span<const __u64> frames);
  const Description& description_of(Address lock) const;
  LockId id_of(const lf_lock_id& lock) const;

 private:
  KernelFacts& kernel_;
  std::unordered_map<Address, Description> recent_, older_;
};

}  // namespace lockfilter::waits
