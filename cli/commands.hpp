#pragma once

#include <memory>

#include "cli/command.hpp"

namespace lockfilter::cli {

// Each is defined in the file of its name.

}  // namespace lockfilter::cli
