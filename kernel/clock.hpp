#pragma once

#include <cstdint>

namespace lockfilter::kernel {

/// The clock of perf's records and of BPF: CLOCK_MONOTONIC, as it is outside any time namespace.
std::uint64_t monotonic_time();

}  // namespace lockfilter::kernel
