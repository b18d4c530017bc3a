#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.hpp"

namespace lockfilter::cli {

struct Invocation {
  Command* command = nullptr;  ///< Null once help or the version has been printed.
  bool verbose = false;
};

/// Parses the arguments before "--" into the options of the command that they name.
Invocation parse_command_line(const std::vector<std::unique_ptr<Command>>& commands,
                              std::vector<std::string> arguments, bool has_workload);

}  // namespace lockfilter::cli
