#pragma once

#include "stalls/sample/options.hpp"
#include "bpf/abi/blame.h"
#include "filter/compile/tracking.hpp"

namespace lockfilter::blame {

/// What the kernel's side has to be told: which waits count, and which holds to hook.
struct Selection : Tracking {
  lf_blame_settings settings{};
};

/// An error's span points into the locks, joined by blanks.
std::shared_ptr<const Selection> select_waits(const Options& options, std::shared_ptr<const Machine> machine);

}  // namespace lockfilter::blame
