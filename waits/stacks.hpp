#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bpf/abi/blame.h"
#include "waits/kernel.hpp"

namespace lockfilter::waits {

/// Return addresses, leaf first, or null if there are none to be had.
using Stack = std::shared_ptr<const std::vector<Address>>;

std::span<const __u64> addresses_in(const lf_frames& frames);

/// Makes one object of all stacks that go through the same functions, so that they compare equal.
class Stacks {
 public:
  explicit Stacks(KernelFacts& kernel) : kernel_(kernel) {}

  Stack intern(const lf_frames& frames);
  /// For want of room.
  std::uint64_t dropped() const { return dropped_; }

 private:
  KernelFacts& kernel_;
  std::map<std::vector<Address>, Stack> by_function_starts_;
  std::uint64_t dropped_ = 0, refusals_until_next_sweep_ = 0;
};

}  // namespace lockfilter::waits
