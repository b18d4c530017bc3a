#pragma once

#include <memory>

#include "cli/command.hpp"

namespace lockfilter::cli {

// Each is defined in the file of its name.
std::unique_ptr<Command> report_command();

}  // namespace lockfilter::cli
