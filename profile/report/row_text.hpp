// The pieces that the texts of samples and of holds share.
#pragma once

#include "profile/report/breakdown.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::report {

inline constexpr std::string_view more_rows = "(--top 0 shows the rest)\n";

/// "leaf < caller < ...". Unless it is running, that starts after the scheduler's own frames.
std::string stack_text(const Stack& stack, bool is_running, std::size_t columns);

/// by_task or by_cause.
using Grouping = std::vector<Branch> (*)(const Parts& parts, StackLayout layout);
std::vector<Branch> branches_of(const std::vector<const Row*>& rows, StackLayout layout, Grouping group);

}  // namespace lockfilter::report
