#pragma once

#include <memory>

#include "cli/command.hpp"

namespace lockfilter::cli {

// Each is defined in the file of its name.
std::unique_ptr<Command> attach_command();
std::unique_ptr<Command> blame_command();
std::unique_ptr<Command> compile_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> locks_command();
std::unique_ptr<Command> record_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> watch_command();
std::unique_ptr<Command> why_command();

}  // namespace lockfilter::cli
