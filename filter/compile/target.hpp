#pragma once

#include "filter/compile/plan.hpp"
#include "grammar/syntax.hpp"

namespace lockfilter {

/// The lock or locks that a name stands for on one kernel.
struct Target {
  Lock lock;
  lf_lock where{};  ///< Only its place, address, hops and module are set.
  /// Sets of lf_class.
  unsigned read_classes = 0;
  unsigned write_classes = 0;
  unsigned interrupts_ever_off = 0;
  unsigned interrupts_always_off = 0;

  bool is_one_lock() const { return where.place == LF_AT_ADDRESS || where.place == LF_ON_PATH; }
};

Target resolve_target(const grammar::LockName& given, Plan& plan);

}  // namespace lockfilter
