#include <bpf/libbpf.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "base/vectors.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/own_process.hpp"
#include "cli/supervisor.hpp"

namespace lockfilter::cli {
namespace {

/// With a workload, whose status passes through, our own failures get the status that timeout(1) uses.
constexpr int failure_beside_workload = 125;

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : {blame_command, why_command, watch_command, record_command, report_command,
                          run_command, attach_command, compile_command, locks_command, doctor_command})
    commands.push_back(make());
  return commands;
}

/// Answers the completion scripts and the build of the man page. These requests are no promise.
bool serve_own_tools(const std::vector<std::unique_ptr<Command>>& commands,
                     const std::vector<std::string>& words) {
  if (words.empty() || (words[0] != "__complete" && words[0] != "__manual")) return false;
  const auto descriptions = transformed(commands, &Command::describe);
  print_data(words[0] == "__manual" ? manual(descriptions) : complete(descriptions, words.back()));
  return true;
}

int print_libbpf_message(libbpf_print_level level, const char* format, va_list arguments) {
  return level == LIBBPF_DEBUG ? 0 : std::vfprintf(stderr, format, arguments);
}

int run_command_line(const std::vector<std::string>& words) {
  // Split here, since CLI11 swallows "--" after an option that takes several values.
  const auto dashes = std::ranges::find(words, "--");
  const std::vector<std::string> workload(dashes == words.end() ? dashes : dashes + 1, words.end());

  // A command keeps what is slow to take down, such as hooks, until after the supervisor has its status.
  std::optional<Supervisor> supervisor;
  const auto commands = all_commands();
  Invocation invocation;
  const auto status_of = [&](ErrorKind kind) {
    return workload.empty() ? static_cast<int>(kind) : failure_beside_workload;
  };
  const auto finish = [&](int status) {
    if (supervisor) supervisor->finish(status);
    return status;
  };
  const auto fail = [&](const Error& error) {
    print_to_stderr(error_text(error, invocation.command ? invocation.command->expression() : ""));
    return finish(status_of(error.kind()));
  };
  try {
    reserve_standard_streams();
    libbpf_set_print(nullptr);
    if (serve_own_tools(commands, words)) return 0;
    invocation = parse_command_line(commands, {words.begin(), dashes}, !workload.empty());
    if (invocation.verbose) libbpf_set_print(print_libbpf_message);
    if (!invocation.command) return 0;
    supervisor.emplace(status_of(ErrorKind::failure));
    return finish(invocation.command->run(workload, *supervisor));
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::bad_alloc&) {
    return fail(Error(ErrorKind::failure, "out of memory"));
  } catch (const std::exception& error) {
    return fail(Error(ErrorKind::failure, error.what()));
  }
}

}  // namespace
}  // namespace lockfilter::cli

int main(int argc, char** argv) { return lockfilter::cli::run_command_line({argv + 1, argv + argc}); }
