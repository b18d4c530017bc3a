#pragma once

#include <map>
#include <memory>
#include <vector>

#include "stalls/model/kernel_facts.hpp"

namespace lockfilter::stalls {

/// Where a task was, and what its own words said then.
struct Trace {
  std::vector<Address> frames;  ///< Return addresses, leaf first.
  lf_activity activity{};
  CauseObjects objects;
  bool objects_are_of_path = false;
  std::uint32_t user_stack = 0;
};

/// Null if there is none to be had.
using Stack = std::shared_ptr<const Trace>;

std::span<const __u64> addresses_in(const lf_frames& frames);

/// Makes one object of all traces that differ only in where they are within their functions, so that they
/// compare equal.
class Stacks {
 public:
  explicit Stacks(KernelFacts& kernel) : kernel_(kernel) {}

  /// With no frames it is null, unless its other facts are known to be current.
  Stack intern(const lf_frames& frames, bool is_current = false);
  /// For want of room.
  std::uint64_t dropped() const { return dropped_; }

 private:
  KernelFacts& kernel_;
  std::map<std::vector<Address>, Stack> by_function_starts_;  ///< The other facts come before those.
  std::uint64_t dropped_ = 0, refusals_until_next_purge_ = 0;
};

}  // namespace lockfilter::stalls
