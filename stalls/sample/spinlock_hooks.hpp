// Hooks on spinlocks and rwlocks slow down the whole machine, so they are attached only while the target
// spins for such a lock. Attaching and detaching take long and can get stuck, so both happen in the
// background.
#pragma once

#include <array>

#include "stalls/sample/probes.hpp"

namespace lockfilter::stalls::sample {

class SpinlockHooks {
 public:
  explicit SpinlockHooks(std::shared_ptr<Probes> probes) : probes_(std::move(probes)) {}

  /// Call it often. Returns a warning if hooks could not be attached.
  std::optional<std::string> tend(std::uint64_t now);

 private:
  struct Family {
    unsigned classes = 0;
    __u64 lf_blame_control::*waiting_ns = nullptr;
    std::uint64_t counted_ns = 0, needed_at = 0;
    std::shared_ptr<Hooks> hooks;
    std::future<void> attaching;
    bool has_failed = false;
  };

  void tend(Family& family, std::uint64_t elapsed_ns, std::uint64_t now);

  const std::shared_ptr<Probes> probes_;
  HelperThread helper_;
  std::array<Family, 2> families_{
      {{LF_BIT(LF_SPIN), &lf_blame_control::spinlock_waiting_ns},
       {LF_BIT(LF_RWLOCK_READ) | LF_BIT(LF_RWLOCK_WRITE), &lf_blame_control::rwlock_waiting_ns}}};
  std::uint64_t counted_at_ = 0;
};

}  // namespace lockfilter::stalls::sample
