#include "profile/record/target.hpp"

#include <algorithm>
#include <set>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::record {
namespace {

constexpr std::uint64_t cpu_number_limit = 8192;

std::optional<pid_t> process_of(pid_t thread) {
  return parse_unsigned(status_value(concat("/proc/", thread), "Tgid").value_or(""));
}

}  // namespace

void check_exists(const Target& target) {
  for (const pid_t pid : target.processes) {
    const auto process = process_of(pid);
    if (!process) throw Error(ErrorKind::usage, concat("there is no process ", pid));
    if (*process != pid) {
      throw Error(ErrorKind::usage, concat(pid, " is a thread of process ", *process),
                  concat("use -t ", pid, " or -p ", *process));
    }
  }
  for (const pid_t tid : target.threads) {
    if (!process_of(tid)) throw Error(ErrorKind::usage, concat("there is no thread ", tid));
  }
  const std::vector<int> online = online_cpus();
  for (const int cpu : target.cpus) {
    if (!std::ranges::binary_search(online, cpu))
      throw Error(ErrorKind::usage, concat("CPU ", cpu, " is not online"));
  }
}

std::vector<pid_t> threads_of(const Target& target) {
  std::set<pid_t> threads(target.threads.begin(), target.threads.end());
  if (target.command) threads.insert(*target.command);
  for (const pid_t pid : target.processes) {
    for (const pid_t tid : numbered_entries(concat("/proc/", pid, "/task"))) threads.insert(tid);
  }
  return {threads.begin(), threads.end()};
}

std::vector<pid_t> processes_of(const Target& target) {
  if (target.is_system_wide()) return numbered_entries("/proc");
  std::set<pid_t> processes(target.processes.begin(), target.processes.end());
  for (const pid_t tid : target.threads) {
    if (const auto pid = process_of(tid)) processes.insert(*pid);
  }
  return {processes.begin(), processes.end()};
}

std::vector<int> parse_cpu_list(std::string_view list) {
  const auto malformed = [list] {
    return Error(ErrorKind::usage, concat("'", list, "' is not a list of CPUs"), "write one such as 0,2-3");
  };
  std::set<int> cpus;
  for (const std::string_view range : split(list, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_unsigned(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_unsigned(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= cpu_number_limit) throw malformed();
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  if (cpus.empty()) throw malformed();
  return {cpus.begin(), cpus.end()};
}

std::vector<int> online_cpus() { return parse_cpu_list(trim(read_file("/sys/devices/system/cpu/online"))); }

}  // namespace lockfilter::record
