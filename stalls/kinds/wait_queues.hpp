#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// What WaitQueues reads.
inline const std::string wait_queue_members =
    "wait_queue_entry.private wait_queue_entry.func wait_queue_entry.entry wait_queue_entry.entry.next "
    "wait_queue_head.head list_head.next list_head.prev wait_page_queue.wait wait_page_queue.folio ";

/// A task that sleeps in a wait queue has its wait_queue_entry on its stack. The queue's head is in the
/// object that it waits for.
class WaitQueues {
 public:
  struct Entry {
    Address address = 0;
    std::string_view wake_function;
  };

  explicit WaitQueues(const TaskTable& table) : table_(table) {}

  /// The sleeper's entry in a wait queue. Its address is 0 if it has none.
  Entry entry_of(const Sleeper& sleeper) const;
  /// The wait_queue_head, or 0.
  Address head_of(const Sleeper& sleeper);
  /// The folio that it waits to lock or to have written, or 0.
  Address folio_of(const Sleeper& sleeper) const;

 private:
  const TaskTable& table_;
  std::unordered_map<Address, Address> heads_;  ///< By entry, since thousands may share one queue.
};

}  // namespace lockfilter::stalls::snapshot
