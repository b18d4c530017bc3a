// The tree of those who held a wait up.
#pragma once

#include "profile/report/breakdown.hpp"
#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// The least share of a wait that gets a line, and the least that sets a call path apart from its caller.
inline constexpr double least_line = 0.01, least_path = 0.12;

/// A branch for each row of holders of a wait that long. Below one that waited in turn come those it waited
/// for.
std::vector<report::Branch> branches_of(const std::vector<Holder>& holders, const report::Keys& rows_by,
                                        std::uint64_t wait_ns);
/// The same with the handoff.
std::vector<report::Branch> branches_of(const LockBlame& lock, const report::Keys& rows_by);

/// Indented lines, each with its share.
std::string branches_text(const std::vector<report::Branch>& branches, report::Selection selection);
/// The same for all the branches of one wait.
std::string tree_of(const std::vector<report::Branch>& branches, std::uint64_t wait_ns);

}  // namespace lockfilter::stalls
