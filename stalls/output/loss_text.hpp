#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// A warning for each kind of loss. `advice` is how to take fewer samples with the command that is running.
std::vector<std::string> warnings_about(const Losses& losses, std::string_view advice);

/// Warns if the worst lock is a spinlock whose waiters have interrupts off, since the first of them is then
/// not seen. Timers fire every `period_ns`, and have interrupted `interrupted_ns` of all spinning.
std::vector<std::string> warnings_about_spinners(const Report& report, std::uint64_t interrupted_ns,
                                                 std::uint64_t period_ns);

}  // namespace lockfilter::stalls
