// Who holds a lock of CPython's. Nothing here needs debug info or knows a version's offsets.
#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

Tasks gil_owner(TaskTable& table, const lf_task_view& waiter);

/// The threading.Lock or RLock that a thread sleeps for, as long as CPython builds those on a semaphore.
class PythonLock {
 public:
  PythonLock(TaskTable& table, const lf_task_view& waiter);

  /// Only an RLock records one.
  Tasks owner() const;
  /// The threads that do not wait for it, and have a frame that seems to be in a "with" for it. It takes
  /// Python 3.11, since when a thread's frames lie in a row.
  Tasks suspects() const;

 private:
  std::vector<Address> words(Address address, std::size_t count) const;
  Address state_of_waiter() const;
  bool is_in_with(std::span<const Address> thread_state) const;

  TaskTable& table_;
  const lf_task_view& waiter_;
  Address semaphore_;
  std::set<Address> at_hand_;  ///< What the waiter's registers and its innermost C frames may point to.
  Address object_ = 0;
};

}  // namespace lockfilter::stalls::snapshot
