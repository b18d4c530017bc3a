#pragma once

#include "stalls/attribution/account.hpp"
#include "stalls/attribution/latest_by_key.hpp"

namespace lockfilter::stalls {

/// What tasks did off the CPU lately. A release names a lock's holder only afterwards, and this tells what it
/// did.
class History {
 public:
  explicit History(std::size_t longest = 100'000) : intervals_(longest) {}

  void add(const lf_off_cpu_interval& interval, std::optional<Awaited> awaited, Stack stack);
  /// What a task was doing at that time, but for which task it is. Nothing if it was not known to be off the
  /// CPU.
  std::optional<Holding> at(std::uint32_t tid, std::uint64_t time) const;
  /// Off-CPU intervals that ended up to then have been forgotten.
  std::uint64_t forgotten_until() const { return forgotten_until_; }
  void clear() { intervals_.clear(); }

 private:
  struct Interval {
    std::uint64_t left, woken, returned;
    unsigned state, woken_state;
    std::optional<Awaited> awaited;
    Stack stack;
  };

  LatestByKey<std::uint32_t, Interval> intervals_;
  std::uint64_t forgotten_until_ = 0;
};

}  // namespace lockfilter::stalls
