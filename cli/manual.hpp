#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace lockfilter::cli {

/// What "lockfilter __manual" prints: the Markdown that lockfilter.1 starts with.
std::string manual(const std::vector<Command::Description>& commands);

}  // namespace lockfilter::cli
