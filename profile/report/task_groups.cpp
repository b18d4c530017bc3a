#include "profile/report/task_groups.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"

namespace lockfilter::report {
namespace {

constexpr std::string_view worker = "kworker";

/// The kernel numbers its workers, and any of them may run any work item.
std::string_view name_of_process(const Task& task) {
  return task.process_comm.starts_with("kworker/") ? worker : std::string_view(task.process_comm);
}

std::string key_of(const Task& task, const Keys& keys) {
  std::string key;
  for (const Key part : keys) {
    key += part == Key::comm     ? task.comm
           : part == Key::cgroup ? task.cgroup
           : part == Key::pid    ? formatted("{} {}", task.pid, task.process_started)
                                 : formatted("{} {}", task.tid, task.started);
    key += '\0';
  }
  return key;
}

template <class Value>
auto distinct(const std::vector<const Task*>& tasks, Value Task::*member,
              std::uint64_t Task::*start = nullptr) {
  std::set<std::pair<Value, std::uint64_t>> values;
  for (const Task* task : tasks) values.emplace(task->*member, start ? task->*start : 0);
  return values;
}

std::string where(const std::vector<const Task*>& tasks) {
  const Task& first = *tasks.front();
  if (!first.container.empty() && distinct(tasks, &Task::container).size() == 1) return first.container;
  return distinct(tasks, &Task::cgroup).size() == 1 && first.cgroup != "/" ? first.cgroup : "";
}

std::string label_of(const std::vector<const Task*>& tasks, const Keys& keys) {
  const Task& first = *tasks.front();
  if (keys == Keys{Key::cgroup})
    return formatted("{}{}{}", first.cgroup.empty() ? "(unknown cgroup)" : first.cgroup,
                     first.container.empty() ? "" : "  ", first.container);

  const std::size_t processes = distinct(tasks, &Task::pid, &Task::process_started).size(),
                    threads = distinct(tasks, &Task::tid, &Task::started).size();
  std::string label(distinct(tasks, &Task::comm).size() == 1 ? first.comm : name_of_process(first));
  if (processes == 1) label += formatted("[{}]", first.pid);
  if (processes > 1 && name_of_process(first) != worker) {
    label += formatted(" ({} processes)", processes);
  } else if (threads > 1) {
    label += formatted(" ({} threads)", threads);
  } else if (std::ranges::count(keys, Key::tid) > 0 && first.one_of_threads == 0) {
    label += formatted(" thread {}", first.tid);
  }
  const std::string place = where(tasks);
  return place.empty() ? label : formatted("{}  {}", label, place);
}

}  // namespace

std::vector<std::string> rows_of(const std::vector<const Task*>& tasks, const Keys& keys) {
  std::set<std::string_view> short_lived;
  for (const Task* task : tasks) {
    if (task->is_short_lived) short_lived.insert(name_of_process(*task));
  }

  std::vector<std::string> labels;
  std::map<std::string, std::vector<const Task*>> rows;
  for (const Task* task : tasks) {
    const std::string_view name = name_of_process(*task);
    labels.push_back(keys.empty()
                         ? formatted("{}{}{}", name, '\0', short_lived.contains(name) ? "" : task->cgroup)
                         : key_of(*task, keys));
    rows[labels.back()].push_back(task);
  }

  std::map<std::string, std::string> label_of_key;
  for (const auto& [key, members] : rows) label_of_key[key] = printable(label_of(members, keys));
  for (std::string& label : labels) label = label_of_key[label];
  return labels;
}

}  // namespace lockfilter::report
