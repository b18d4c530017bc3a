#include "profile/blame/old_waits.hpp"

#include <algorithm>
#include <array>

#include "bpf/wait_flags.h"

namespace lockfilter::blame {

/// How one kind of lock keeps its waiters.
struct OldWaits::Queue {
  std::string_view function;  ///< Its waiters sleep in one whose name starts so.
  unsigned flags;
  std::string_view lock_type, waiter_type;
  std::string_view state;  ///< The member that has `waiters_bit` set while there are any.
  Address waiters_bit = 0;
};

namespace {

bool could_be_object(Address address) {
  return address >= kallsyms::lowest_kernel_address && address % 8 == 0;
}

}  // namespace

std::optional<OldWaits::Wait> OldWaits::find(const lf_sleeper& sleeper) {
  if (machine_.kernel().is_realtime()) return find_on_realtime(sleeper);
  static constexpr std::array<Queue, 4> queues{{
      {"__mutex_lock", LF_WAIT_MUTEX, "mutex", "mutex_waiter", "owner", 1},
      {"rwsem_down_write", LF_WAIT_WRITES, "rw_semaphore", "rwsem_waiter", "count", 2},
      {"rwsem_down_read", LF_WAIT_READS, "rw_semaphore", "rwsem_waiter", "count", 2},
      {"__down", 0, "semaphore", "semaphore_waiter"},
  }};
  for (const Queue& queue : queues) {
    if (!functions_.mentions(sleeper.words, queue.function)) continue;
    for (const Address lock : sleeper.words) {
      if (!could_be_object(lock)) continue;
      auto known = waiters_.find({queue.lock_type, lock});
      if (known == waiters_.end()) {
        std::set<Address> tasks = waiters(queue, lock);
        if (tasks.empty() || is_on_stack(lock, sleeper.task)) continue;
        known = waiters_.emplace(std::pair(queue.lock_type, lock), std::move(tasks)).first;
      }
      if (known->second.contains(sleeper.task)) return Wait{lock, queue.flags};
    }
  }
  return std::nullopt;
}

std::optional<OldWaits::Wait> OldWaits::find_on_realtime(const lf_sleeper& sleeper) const {
  if (const Address waiter = word(sleeper.task, "task_struct", "pi_blocked_on")) {
    // A futex's waiter is queued on an rt-mutex too, but the tracepoints do not report it.
    const Address lock = word(waiter, "rt_mutex_waiter", "lock");
    if (lock == 0 || functions_.mentions(sleeper.words, "rt_mutex_wait_proxy_lock")) return std::nullopt;
    return Wait{lock, LF_WAIT_RT};
  }
  // A writer that waits for readers owns the inner rt-mutex, and has yet to mark the lock as its own.
  if (!functions_.mentions(sleeper.words, "rwbase_write_lock") &&
      !functions_.mentions(sleeper.words, "down_write"))
    return std::nullopt;
  constexpr std::uint32_t writer_bias = 1U << 30;
  for (const Address lock : sleeper.words) {
    if (!could_be_object(lock) || (word(lock, "rwbase_rt", "rtmutex.owner") & ~Address{1}) != sleeper.task)
      continue;
    const Address readers = word(lock, "rwbase_rt", "readers");
    if (readers > 0 && readers < writer_bias) return Wait{lock, LF_WAIT_RT | LF_WAIT_WRITES};
  }
  return std::nullopt;
}

/// None unless `lock` leads to a ring of waiters, each on its own task's stack.
std::set<Address> OldWaits::waiters(const Queue& queue, Address lock) const {
  if (queue.waiters_bit != 0 && (word(lock, queue.lock_type, queue.state) & queue.waiters_bit) == 0)
    return {};
  // Where first_waiter has replaced wait_list, a lock points into the ring instead of being its head.
  const auto head = machine_.kernel().types().member(queue.lock_type, "wait_list");
  const Address first = word(lock, queue.lock_type, head ? "wait_list" : "first_waiter");
  const Address end = head ? lock + head->offset : first;
  std::set<Address> tasks;
  Address waiter = first;
  do {
    const Address task = could_be_object(waiter) ? word(waiter, queue.waiter_type, "task") : 0;
    if (!could_be_object(task) || !is_on_stack(waiter, task) || !tasks.insert(task).second) return {};
    waiter = word(waiter, queue.waiter_type, "list.next");
  } while (waiter != end);
  return tasks;
}

bool OldWaits::is_on_stack(Address address, Address task) const {
  constexpr Address largest_stack = 32 << 10;
  return address - word(task, "task_struct", "stack") < largest_stack;
}

Address OldWaits::word(Address object, std::string_view type, std::string_view path) const {
  const auto member = machine_.kernel().types().member(type, path);
  return member ? machine_.memory().value_at<Address>(object + member->offset).value_or(0) : 0;
}

}  // namespace lockfilter::blame
