#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "filter/attach/spinners.hpp"
#include "kernel/members.hpp"
#include "kernel/object_names.hpp"
#include "stalls/model/chains.hpp"
#include "stalls/tasks/cpu_use.hpp"
#include "stalls/tasks/retries.hpp"

namespace lockfilter::stalls::snapshot {

using kallsyms::StructReader;
using Tasks = std::vector<const lf_task_view*>;

/// A part of a kernel stack. Empty if it cannot be read.
std::vector<__u64> words_between(const kallsyms::Memory& memory, Address start, Address end);

/// Whether any of `words` is in a function whose name starts with `prefix`.
bool mentions(const kallsyms::Functions& functions, std::span<const __u64> words, std::string_view prefix);

/// Those in a files_struct.
std::vector<Address> open_files(const StructReader& structs, Address files);

inline SpinnerSearch::Runner runner_of(const lf_task_view& task) {
  return {task.task, task.switches, task.cpu, task.stack_end};
}

/// How long a snapshot may take.
enum class Delay {
  none,         ///< A task that has not been blocked for long is not stuck.
  for_repeats,  ///< It is drawn out for what one instant cannot tell: retries, and holders that can run.
  until_stuck,  ///< It is also drawn out until a task that has just blocked would be stuck.
};

/// What one snapshot leaves for the next.
struct EarlierSnapshot {
  /// The number in a mutex whose owner has exited can go to a new thread.
  struct ExitedOwner {
    std::uint32_t number;
    Address waiter;
    std::uint64_t started, switches;  ///< Of that waiter, whom an unlock would have woken.
  };

  std::map<Address, ExitedOwner> exited_owners;  ///< By the futex's key.
  std::map<std::pair<Address, std::uint64_t>, CpuReading>
      cpu_readings;  ///< By task, with its start, as are the next two.
  std::map<std::pair<Address, std::uint64_t>, std::uint64_t> runtimes, bytes_moved;
  std::uint64_t taken_at = 0;
};

/// The machine's tasks as one pass has found them, and the means to read and name what they wait for.
class TaskTable {
 public:
  /// `pass` serves Delay::none. A table of chosen tasks is quick to make, but is no place to look for a
  /// holder.
  TaskTable(const LiveMachine& live, const KernelReader& loaded, KernelFacts& facts,
            kernel::ObjectNames& object_names, Delay given, EarlierSnapshot before = {},
            const Pass& pass = {});

  /// It also finds a task that the pass has not visited. Null unless there is a task at that address.
  const lf_task_view* task_at(Address task);
  /// The words of its kernel stack, innermost first.
  std::vector<__u64> words_of(const lf_task_view& task) const;
  /// The outer part of the stack of a task that runs.
  std::vector<__u64> outer_words_of(const lf_task_view& task) const {
    return spinners.words_of(runner_of(task));
  }
  /// Its struct worker, or 0 if it is none of the kernel's workers.
  Address worker_of(const lf_task_view& task) const;
  const Activity& activity_of(const lf_task_view& task);
  /// The same with its user stack. It must be asleep.
  Activity with_user_stack(const lf_task_view& task);
  /// The tasks that share each files_struct.
  const std::map<Address, Tasks>& by_files();
  /// Every thread of the processes that have such a file open.
  Tasks tasks_with(const std::function<bool(Address file)>& is_wanted);
  /// For the structs of a part of the kernel that may be built in. Nothing if it is not there at all.
  std::optional<StructReader> structs_of(const std::string& module, std::string_view some_struct) const;
  /// The same for a reader that is needed now. If it is off, that is a warning.
  std::optional<StructReader> structs_for(const kernel::Reader& reader);
  /// Empty unless a function starts there.
  std::string_view function_starting_at(Address address) const;

  const LiveMachine& machine;
  const KernelReader& kernel_reader;
  KernelFacts& kernel;
  kernel::ObjectNames& names;
  const StructReader structs;
  const SpinnerSearch spinners{machine};
  const Delay delay;
  const Retries retries;
  const std::vector<lf_task_view> tasks;
  const std::uint64_t taken_at;
  const EarlierSnapshot earlier;
  EarlierSnapshot for_next_snapshot;
  /// Whether the user has picked the tasks out, and so wants to hear of waits that may be idle too.
  bool has_named_target = false;
  std::set<std::string> devices;  ///< Those whose users are wanted, even if no task waits for them now.
  std::vector<std::string> warnings;

 private:
  const std::function<void()> meanwhile_;  ///< The pass's. It is also called as each stack is read.
  std::deque<lf_task_view> unvisited_;
  std::map<const kernel::Reader*, std::optional<StructReader>> readers_;
  std::unordered_map<Address, const lf_task_view*> by_address_;
  std::map<Address, Tasks> by_files_;
  Stacks stacks_;
  std::map<std::pair<Stack, unsigned>, Activity> activities_;
};

}  // namespace lockfilter::stalls::snapshot
