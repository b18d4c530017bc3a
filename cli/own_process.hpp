// Settings of the process that runs a command.
#pragma once

#include <string>
#include <vector>

namespace lockfilter::cli {

/// Keeps the files that we open from taking the place of a closed stdin, stdout or stderr.
void reserve_standard_streams();

/// Allows as many descriptors as may be, and turns a closed pipe or a full file into an error instead of a
/// signal. Call it after forking any workload, which should inherit none of that.
void prepare_for_long_run();

std::vector<std::string> own_command_line();

}  // namespace lockfilter::cli
