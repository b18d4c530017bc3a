#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// Finds who may hold something that names no holder. A task that is to let go of it keeps its address, or
/// its object's, and when the task leaves the CPU that is on its stack. A static lock's address is instead in
/// the code of a function on its stack. But a stack also has words from earlier calls.
class StackSearch {
 public:
  using TaskTest = std::function<bool(const lf_task_view&)>;

  StackSearch(TaskTable& table, TaskTest is_stuck) : table_(table), is_stuck_(std::move(is_stuck)) {}

  /// The likeliest first. Its waiters are among them.
  std::vector<const lf_task_view*> suspects(const Clues& clues);

 private:
  struct Mention {
    Address word;
    std::uint32_t task;
    bool is_in_use;
  };

  bool could_hold_lock(const lf_task_view& task);
  bool awaits_work(const lf_task_view& task);
  /// For a lock that spins, whose holder must be on a CPU.
  std::vector<const lf_task_view*> running_suspects(Address lock);
  void read_stacks();
  std::map<const lf_task_view*, unsigned> signs_of_holding(const Clues& clues);
  /// The last place at which that function may mention the address, or 0.
  Address last_mention(const kallsyms::Function& function, Address address);

  TaskTable& table_;
  TaskTest is_stuck_;
  std::optional<std::vector<Mention>> mentions_;  ///< In order of their words.
  std::vector<const lf_task_view*> candidates_;
  std::map<std::pair<Address, Address>, Address> last_mentions_;
};

}  // namespace lockfilter::stalls::snapshot
