// The table of lock functions, as C++ sees it.
#pragma once

#include <span>
#include <string_view>

#include "kallsyms/lock_functions.h"
#include "lockfilter/lock.hpp"

namespace lockfilter::kallsyms {

struct LockFunction {
  std::string_view name;
  lf_class lock_class;
  lf_action action;
  bool disables_interrupts;
  bool essential;         ///< Without a hook on it, holds of its class would be wrong.
  std::string_view hook;  ///< The name of its BPF programs, less the number of the copy.

  bool acquires() const { return action <= LF_TAKE_IF_TRUE; }
  bool has_hook() const { return action < LF_USE; }
};

std::span<const LockFunction> lock_functions();

/// `realtime` is whether the kernel is PREEMPT_RT.
LockKind kind_of(lf_class lock_class, bool realtime);

struct KindClasses {
  lf_class read;  ///< LF_NO_CLASS if the kind has no read mode.
  lf_class write;
};
KindClasses classes_of(LockKind kind, bool realtime);

/// Whether the kernel has no tracepoint for its waits, which are found as a task leaves the CPU instead.
inline bool is_unreported(LockKind kind) { return kind >= LockKind::vma; }

}  // namespace lockfilter::kallsyms
