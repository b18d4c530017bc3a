// The perf events that other processes have open.
#pragma once

#include <vector>

#include "base/fd.hpp"

namespace lockfilter {

/// Our own descriptors for the events of the process behind `pidfd`. Throws if that is forbidden.
std::vector<Fd> copy_events_of(const Fd& pidfd, int pid);

}  // namespace lockfilter
