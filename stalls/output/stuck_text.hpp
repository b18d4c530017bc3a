#pragma once

#include "stalls/model/snapshot.hpp"

namespace lockfilter::stalls {

/// From the root down to its victims. Its length is bounded.
std::string tree_text(const Stuck& stuck);
/// The trees of the worst few, each with its cause.
std::string text_of(std::span<const Stuck* const> all);

}  // namespace lockfilter::stalls
