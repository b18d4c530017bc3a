#pragma once

#include <algorithm>
#include <cstdint>

namespace lockfilter::stalls::incidents {

/// Lets a burst through, and from then on one in each interval.
class RateLimit {
 public:
  RateLimit(std::uint64_t burst, std::uint64_t interval_ns)
      : allowance_ns_(burst * interval_ns), interval_ns_(interval_ns) {}

  bool admits(std::uint64_t now) {
    const std::uint64_t paid_until = std::max(paid_until_, now) + interval_ns_;
    if (paid_until > now + allowance_ns_) return false;
    paid_until_ = paid_until;
    return true;
  }

 private:
  std::uint64_t allowance_ns_, interval_ns_, paid_until_ = 0;
};

}  // namespace lockfilter::stalls::incidents
