#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// A warning for each kind of loss. `advice` is how to take fewer samples with the command that is running.
std::vector<std::string> warnings_about(const Losses& losses, std::string_view advice);

/// Warns if tasks spin with interrupts off, since the first in line is then not seen. Timers fire every
/// `period_ns`.
std::vector<std::string> warnings_about_spinners(const Report& report, const lf_blame_control& control,
                                                 std::uint64_t period_ns);

/// For watch, when it looks at idle threads less often than it scans.
std::string warning_about_slow_scans(std::uint64_t between_looks_ns, std::uint64_t over_ns);
std::string warning_about_late_scan(std::uint64_t gap_ns);

}  // namespace lockfilter::stalls
