#pragma once

#include <gmock/gmock.h>

#include <stdexcept>

#include "base/text.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {

/// Runs lockfilter with its output through a pipe, so that it has ended only once all of it has let go of
/// that. The shell is not bash, which needs uts_sem to start.
inline Words piped(const Words& arguments) {
  Words command{"dash", "-c",
                R"(exec 3>&1; exit $({ { "$0" "$@" 3>&- 4>&-; echo $? >&4; } | cat >&3; } 4>&1))",
                lockfilter_path};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

/// For a command that must end by itself, while whatever is stuck stays so.
inline Outcome outcome_of(Process& command) {
  if (!eventually([&] { return command.has_ended(); }, std::chrono::seconds{90}))
    throw std::runtime_error(formatted("it does not end: {}{}", command.out(), command.err()));
  return command.wait();
}

inline Outcome run_to_end(const Words& command) {
  Process process(command);
  return outcome_of(process);
}

/// `text` finds lockfilter in $0, and `arguments` from $1 on.
inline Outcome run_script(const std::string& folder, const std::string& text, const Words& arguments = {}) {
  Words command{"env", "-C", folder, "HOME=" + folder, "bash", "-c", text, lockfilter_path};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return run_to_end(command);
}

}  // namespace lockfilter::test
