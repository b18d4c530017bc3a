#pragma once

#include <chrono>

#include "bpf/abi/blame.h"
#include "filter/compile/tracking.hpp"
#include "kernel/lock_id.hpp"
#include "kernel/target.hpp"

namespace lockfilter::stalls::sample {

struct Options {
  kernel::Target target;            ///< Whose waits count.
  std::vector<std::string> locks;   ///< If any, only these. They are hooked if they record no holder.
  std::chrono::nanoseconds over{};  ///< If not zero, only waits this long.
  unsigned frequency = 499;
  std::string system_map;
  bool user_stacks = false;
  /// For watch: little memory, no account of the target's time, and a wait that has begun counts whole.
  bool stays_loaded = false;
  double share = 0;  ///< If not 0, waits that are shorter than `over` are added up too.
};

/// What the kernel's side has to be told: which waits count, and which holds to hook.
struct Selection : Tracking {
  lf_blame_settings settings{};
  /// The classes of runtimes and of glibc that were named. Only a user stack tells those.
  std::vector<std::string> user_classes;
  std::size_t other_locks = 0;  ///< They come first in the settings.

  /// For a lock whose waits the kernel's side has let through.
  bool includes(const kernel::LockId& lock, const kernel::LockObject* object) const;
};

/// An error's span points into the locks, joined by blanks.
std::shared_ptr<const Selection> select_waits(const Options& options, std::shared_ptr<const Machine> machine);

}  // namespace lockfilter::stalls::sample
