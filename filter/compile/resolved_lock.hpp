#pragma once

#include "filter/compile/tracking.hpp"
#include "grammar/syntax.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

inline constexpr unsigned grace_period_classes =
    LF_BIT(LF_SRCU_READ) | LF_BIT(LF_SRCU_WRITE) | LF_BIT(LF_RCU_WRITE);

/// The lock or locks that a name stands for on one kernel.
struct ResolvedLock {
  Lock lock;
  lf_location where{};
  bool is_mmap_lock = false;
  std::uint64_t variable_size = 0;  ///< If it is named as the whole of a process's variable.
  /// Sets of lf_class.
  unsigned read_classes = 0;
  unsigned write_classes = 0;
  unsigned interrupts_ever_off = 0;
  unsigned interrupts_always_off = 0;
  /// Set if other locks than those meant would match too. blame then tells them apart, but a filter cannot.
  std::optional<Error> inexactness;

  bool is_one_lock() const { return where.place == LF_AT_ADDRESS || where.place == LF_ON_PATH; }
};

ResolvedLock resolve_lock(const grammar::LockName& given, Tracking& tracking);

/// Throws for a lock whose waits the kernel never reports.
void require_contention(const ResolvedLock& lock);

}  // namespace lockfilter
