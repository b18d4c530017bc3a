#include "filter/attach/old_waits.hpp"

#include <algorithm>
#include <array>

#include "base/system_error.hpp"
#include "bpf/abi/lock_words.h"
#include "filter/attach/bpf_support.hpp"

namespace lockfilter {
namespace {

bool could_be_lock_or_task(Address address) { return lf_is_kernel_address(address) && address % 8 == 0; }

}  // namespace

/// How one kind of lock keeps its waiters.
struct OldWaitSearch::Queue {
  std::string_view function;  ///< Its waiters sleep in one whose name starts so.
  unsigned flags;
  std::string_view lock_type, waiter_type;
  std::string_view state;  ///< The member that has `waiters_bit` set while there are any.
  Address waiters_bit = 0;
};

OldWait OldWaitSearch::wait_of(const lf_sleeper& sleeper, Address lock, unsigned flags) const {
  OldWait wait{sleeper.task, sleeper.switches, lock, flags};
  // The unwinder leaves out the frames of the lock's own code, but for a few on PREEMPT_RT.
  std::ranges::copy_if(sleeper.words, std::back_inserter(wait.frames),
                       [this](Address word) { return functions_.is_waiting_code(word); });
  std::ranges::copy_if(sleeper.callers, std::back_inserter(wait.frames), [this](Address frame) {
    return functions_.find(frame).value_or(kallsyms::Function{}).name.find("rt_mutex_") == std::string::npos;
  });
  return wait;
}

std::optional<OldWait> OldWaitSearch::find(const lf_sleeper& sleeper) {
  if (structs_.types.is_realtime()) return find_on_realtime(sleeper);
  static constexpr std::array<Queue, 4> queues{{
      {"__mutex_lock", LF_WAIT_MUTEX, "mutex", "mutex_waiter", "owner", LF_MUTEX_WAITERS},
      {"rwsem_down_write", LF_WAIT_WRITES, "rw_semaphore", "rwsem_waiter", "count", LF_RWSEM_WAITERS},
      {"rwsem_down_read", LF_WAIT_READS, "rw_semaphore", "rwsem_waiter", "count", LF_RWSEM_WAITERS},
      {"__down", 0, "semaphore", "semaphore_waiter"},
  }};
  for (const Queue& queue : queues) {
    if (!functions_.mentions(sleeper.words, queue.function)) continue;
    for (const Address lock : sleeper.words) {
      if (!could_be_lock_or_task(lock)) continue;
      auto known = waiters_.find({queue.lock_type, lock});
      if (known == waiters_.end()) {
        std::set<Address> tasks = waiters(queue, lock);
        if (tasks.empty() || is_on_stack(lock, sleeper.task)) continue;
        known = waiters_.emplace(std::pair(queue.lock_type, lock), std::move(tasks)).first;
      }
      if (known->second.contains(sleeper.task)) return wait_of(sleeper, lock, queue.flags);
    }
  }
  return std::nullopt;
}

std::optional<OldWait> OldWaitSearch::find_on_realtime(const lf_sleeper& sleeper) const {
  if (const Address waiter = structs_.read(sleeper.task, "task_struct", "pi_blocked_on")) {
    // A futex's waiter is queued on an rt-mutex too, but the tracepoints do not report it.
    const Address lock = structs_.read(waiter, "rt_mutex_waiter", "lock");
    if (lock == 0 || functions_.mentions(sleeper.words, "rt_mutex_wait_proxy_lock")) return std::nullopt;
    return wait_of(sleeper, lock, LF_WAIT_RT);
  }
  // A writer that waits for readers owns the inner rt-mutex, and has yet to mark the lock as its own.
  if (!functions_.mentions(sleeper.words, "rwbase_write_lock") &&
      !functions_.mentions(sleeper.words, "down_write"))
    return std::nullopt;
  for (const Address lock : sleeper.words) {
    if (!could_be_lock_or_task(lock) ||
        (structs_.read(lock, "rwbase_rt", "rtmutex.owner") & ~Address{LF_RT_WAITERS}) != sleeper.task)
      continue;
    const auto readers = static_cast<std::uint32_t>(structs_.read(lock, "rwbase_rt", "readers"));
    if (readers > 0 && readers < LF_RWBASE_WRITER) return wait_of(sleeper, lock, LF_WAIT_RT | LF_WAIT_WRITES);
  }
  return std::nullopt;
}

/// None unless `lock` leads to a ring of waiters, each on its own task's stack.
std::set<Address> OldWaitSearch::waiters(const Queue& queue, Address lock) const {
  if (queue.waiters_bit != 0 && (structs_.read(lock, queue.lock_type, queue.state) & queue.waiters_bit) == 0)
    return {};
  // Where first_waiter has replaced wait_list, a lock points into the ring instead of being its head.
  const auto head = structs_.types.member(queue.lock_type, "wait_list");
  const Address first = structs_.read(lock, queue.lock_type, head ? "wait_list" : "first_waiter");
  const Address end = head ? lock + head->offset : first;
  std::set<Address> tasks;
  Address waiter = first;
  do {
    const Address task = could_be_lock_or_task(waiter) ? structs_.read(waiter, queue.waiter_type, "task") : 0;
    if (!could_be_lock_or_task(task) || !is_on_stack(waiter, task) || !tasks.insert(task).second) return {};
    waiter = structs_.read(waiter, queue.waiter_type, "list.next");
  } while (waiter != end);
  return tasks;
}

bool OldWaitSearch::is_on_stack(Address address, Address task) const {
  constexpr Address largest_stack = 32 << 10;
  return address - structs_.read(task, "task_struct", "stack") < largest_stack;
}

std::vector<OldWait> find_old_waits(const LiveMachine& machine, const bpf_program* find_sleepers) {
  std::vector<OldWait> waits;
  if (machine.functions().empty()) return waits;
  OldWaitSearch search(machine.kernel().types(), machine.memory(), machine.functions());
  for (const lf_sleeper& sleeper : records_from<lf_sleeper>(find_sleepers)) {
    if (auto wait = search.find(sleeper)) waits.push_back(std::move(*wait));
  }
  // On PREEMPT_RT, a writer's wait for readers is what tells that those behind it wait for an rwsem.
  std::stable_partition(waits.begin(), waits.end(),
                        [](const OldWait& wait) { return wait.flags != LF_WAIT_RT; });
  return waits;
}

void adopt(const OldWait& wait, const bpf_program* adopt_wait) {
  if (!run_by_hand(adopt_wait, {wait.task, wait.switches, wait.address, wait.flags}))
    throw errno_error("cannot count a wait that has begun");
}

}  // namespace lockfilter
