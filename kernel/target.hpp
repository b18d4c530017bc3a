#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace lockfilter::kernel {

/// The tasks that a command is about, which are followed into their new threads and children. With none
/// named, all.
struct Target {
  std::optional<pid_t> command;  ///< A child that has yet to call exec. It counts from then on.
  std::vector<pid_t> processes, threads;
  std::vector<std::string> cgroups;  ///< If any, only tasks in these or below them.
  std::vector<int> cpus;             ///< If any, only these.
  bool has_descendants = false;      ///< Whether those of `processes` count that exist already.

  bool is_system_wide() const { return !command && processes.empty() && threads.empty(); }
};

/// Returns `target`. Throws if it names a task or a CPU that does not exist.
const Target& check_exists(const Target& target);

/// The threads that a target names now, in order.
std::vector<pid_t> threads_of(const Target& target);
/// The processes that those belong to, or every process.
std::vector<pid_t> processes_of(const Target& target);

}  // namespace lockfilter::kernel
