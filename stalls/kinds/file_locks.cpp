#include "stalls/kinds/file_locks.hpp"

#include <algorithm>

namespace lockfilter::stalls::snapshot {

template <class T>
T FileLocks::read(Address lock, std::string_view name) const {
  // 6.9 moved the members into a struct of their own.
  return table_.structs.read<T>(lock, "file_lock_core", formatted("flc_{}", name)) |
         table_.structs.read<T>(lock, "file_lock", formatted("fl_{}", name));
}

Address FileLocks::granted_lock_behind(Address request) {
  std::vector<Address> passed;
  Address lock = request;
  while (!granted_.contains(lock) && passed.size() <= table_.tasks.size()) {
    passed.push_back(lock);
    if (const Address blocker = read(lock, "blocker")) {
      lock = blocker;
    } else {
      // A link that is in no list points to itself.
      const Address next = read(lock, "list");
      granted_[lock] = table_.structs.word_at(next) != next ? lock : 0;
    }
  }
  const Address granted = granted_[lock];
  for (const Address each : passed) granted_[each] = granted;
  return granted;
}

const std::vector<Address>& FileLocks::holders_behind(const lf_unreported_wait& wait) {
  using Threads = std::vector<const lf_task_view*>;
  const Address lock = wait.blocker != 0 ? granted_lock_behind(wait.blocker) : 0, owner = read(lock, "owner");
  const auto [known, is_new] = holders_.try_emplace(lock);
  if (!is_new || owner == 0) return known->second;

  Threads tasks;
  for (const lf_task_view& task : table_.tasks) {
    if (table_.structs.read(task.task, "task_struct", "files") == owner) tasks.push_back(&task);
  }
  if (tasks.empty()) tasks = table_.tasks_with([owner](Address file) { return file == owner; });
  std::map<std::pair<std::uint32_t, std::uint64_t>, Threads> processes;
  for (const lf_task_view* task : tasks) processes[{task->id.pid, task->id.process_started}].push_back(task);

  const auto pass_over = [&](const auto& is_unlikely) {
    const auto is_unlikely_process = [&](const auto& process) {
      return std::ranges::all_of(process.second, is_unlikely);
    };
    if (!std::ranges::all_of(processes, is_unlikely_process)) std::erase_if(processes, is_unlikely_process);
  };
  // A waiter may have inherited the file that holds the lock, and opened another.
  pass_over([&](const lf_task_view* task) {
    return task->unreported.lock_class != LF_NO_CLASS && task->unreported.address == wait.address;
  });
  // As flock(1) does, which has passed the file on to its child.
  pass_over([&](const lf_task_view* task) { return table_.activity_of(*task).cause == Cause::child; });
  const auto taker = read<std::uint32_t>(lock, "pid");
  pass_over([&](const lf_task_view* task) {
    return table_.structs.read<std::uint32_t>(task->task, "task_struct", "tgid") != taker;
  });

  for (const auto& [process, threads] : processes) {
    for (const lf_task_view* thread : threads) known->second.push_back(thread->task);
  }
  return known->second;
}

}  // namespace lockfilter::stalls::snapshot
