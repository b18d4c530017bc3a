#pragma once

#include <linux/perf_event.h>

#include <string_view>

#include "base/fd.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

/// On failure, no descriptor, and errno is set.
Fd perf_event_open(perf_event_attr attr, pid_t tid, int cpu);

/// Explains a failure of perf_event_open(). `code` is its errno value.
Error event_error(int code, std::string_view action);

}  // namespace lockfilter
