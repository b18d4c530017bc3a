#pragma once

#include "waits/look.hpp"

namespace lockfilter::waits {

/// The tree of each of the worst few roots, root first, each with its cause. Its length is bounded.
std::string text_of(const Look& look, std::span<const Root> roots);

}  // namespace lockfilter::waits
