#pragma once

#include "bpf/abi/blame.h"
#include "filter/compile/tracking.hpp"
#include "stalls/sample/options.hpp"

namespace lockfilter::stalls::sample {

/// What the kernel's side has to be told: which waits count, and which holds to hook.
struct Selection : Tracking {
  lf_blame_settings settings{};
};

/// An error's span points into the locks, joined by blanks.
std::shared_ptr<const Selection> select_waits(const Options& options, std::shared_ptr<const Machine> machine);

}  // namespace lockfilter::stalls::sample
