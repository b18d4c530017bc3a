#pragma once

#include "bpf/blame.h"
#include "lockfilter/program.hpp"
#include "profile/blame/options.hpp"

namespace lockfilter::blame {

/// What the kernel's side has to be told.
struct Tracking {
  /// Never evaluated. Its hooks keep the holds of locks that record no holder, and its steps say where
  /// the selected locks are.
  Program program;
  lf_blame_settings settings{};
};

Tracking plan_tracking(const Options& options, const Kernel& kernel);

}  // namespace lockfilter::blame
