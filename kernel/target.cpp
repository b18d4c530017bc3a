#include "kernel/target.hpp"

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "kernel/cpus.hpp"

namespace lockfilter::kernel {
namespace {

std::optional<pid_t> process_of(pid_t thread) {
  return parse_unsigned(status_value(formatted("/proc/{}", thread), "Tgid").value_or(""));
}

std::set<pid_t> named_processes(const Target& target) {
  std::set<pid_t> processes;
  for (std::vector<pid_t> pending = target.processes; !pending.empty();) {
    const pid_t pid = pending.back();
    pending.pop_back();
    if (processes.insert(pid).second && target.has_descendants)
      std::ranges::copy(children_of(pid), std::back_inserter(pending));
  }
  return processes;
}

}  // namespace

const Target& check_exists(const Target& target) {
  if (target.has_descendants && target.processes.empty())
    throw usage_error("--tree needs -p", "a command's children are followed without it");
  for (const pid_t pid : target.processes) {
    const auto process = process_of(pid);
    if (!process) throw usage_error(formatted("there is no process {}", pid));
    if (*process != pid) {
      throw usage_error(formatted("{} is a thread of process {}", pid, *process),
                        formatted("use -t {} or -p {}", pid, *process));
    }
  }
  for (const pid_t tid : target.threads) {
    if (!process_of(tid)) throw usage_error(formatted("there is no thread {}", tid));
  }
  const std::vector<int> online = online_cpus();
  for (const int cpu : target.cpus) {
    if (!std::ranges::binary_search(online, cpu)) throw usage_error(formatted("CPU {} is not online", cpu));
  }
  return target;
}

std::vector<pid_t> threads_of(const Target& target) {
  std::set<pid_t> threads(target.threads.begin(), target.threads.end());
  if (target.command) threads.insert(*target.command);
  for (const pid_t pid : named_processes(target)) {
    for (const pid_t tid : numbered_entries(formatted("/proc/{}/task", pid))) threads.insert(tid);
  }
  return {threads.begin(), threads.end()};
}

std::vector<pid_t> processes_of(const Target& target) {
  if (target.is_system_wide()) return numbered_entries("/proc");
  std::set<pid_t> processes = named_processes(target);
  for (const pid_t tid : target.threads) {
    if (const auto pid = process_of(tid)) processes.insert(*pid);
  }
  return {processes.begin(), processes.end()};
}

}  // namespace lockfilter::kernel
