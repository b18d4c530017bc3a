#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace lockfilter::cli {

/// What "lockfilter __complete LINE" prints for the scripts in tools/packaging. `line` is a shell's, up to
/// the cursor. The answer's first line says what comes next: "files", a "command", "words", or "parts" of a
/// word. The second is the end of `line` that is being completed, and the rest are what may replace that.
std::string complete(const std::vector<Command::Description>& commands, std::string_view line);

}  // namespace lockfilter::cli
