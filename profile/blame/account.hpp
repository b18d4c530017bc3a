#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "profile/blame/names.hpp"

namespace lockfilter::blame {

struct TaskKey {
  std::uint32_t pid = 0, tid = 0;
  std::uint64_t cgroup = 0;
  std::array<char, sizeof(lf_task_id::comm)> comm{};

  static TaskKey of(const lf_task_id& task);
  auto operator<=>(const TaskKey&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// Return addresses, leaf first. Stacks through the same functions are one object.
using Stack = std::vector<Address>;

/// Who or what kept a lock from its waiters.
struct Cause {
  unsigned state = LF_UNKNOWN_HOLDER;  ///< As in lf_sighting. The rest is for holders.
  TaskKey task;
  std::optional<LockKey> awaited;
  const Stack* stack = nullptr;

  auto operator<=>(const Cause&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// The waiting for one lock. Its total is exact, and its causes are sampled.
struct Account {
  std::uint64_t waits = 0, unfinished_waits = 0, wait_ns = 0, longest_ns = 0;
  std::uint64_t unsampled_ns = 0;
  std::map<TaskKey, std::uint64_t> victims;
  Address caller = 0;
  bool is_spinning_lock = false;

  std::uint64_t samples = 0;
  std::map<Cause, double> sampled_ns;

  /// All but its waiter.
  void add(const lf_tally& tally);
  /// Divides exactly wait_ns in proportion to the samples. What they cannot support goes to an unknown
  /// holder.
  std::map<Cause, std::uint64_t> divide() const;
};

}  // namespace lockfilter::blame
