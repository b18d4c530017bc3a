// The commands, and what is made from their descriptions: the parser, completion and the man page.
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

struct Invocation {
  Command* command = nullptr;  ///< Null once help or the version has been printed.
  bool verbose = false;
};

/// Parses the arguments before "--" into the options of the command that they name.
Invocation parse_command_line(const std::vector<std::unique_ptr<Command>>& commands,
                              std::vector<std::string> arguments, bool has_workload);

/// What "lockfilter __complete LINE" prints for the scripts in tools/packaging. `line` is a shell's, up to
/// the cursor. The answer's first line says what comes next: "files", a "command", "words", or "parts" of a
/// word. The second is the end of `line` that is being completed, and the rest are what may replace that.
std::string complete(const std::vector<Command::Description>& commands, std::string_view line);

/// What "lockfilter __manual" prints: the Markdown that lockfilter.1 starts with.
std::string manual(const std::vector<Command::Description>& commands);

}  // namespace lockfilter::cli
