#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// Reads the tables that HotSpot exports for its own debuggers.
class HotSpot {
 public:
  HotSpot(TaskTable& table, const lf_task_view& some_thread);

  Tasks monitor_owner(const lf_task_view& waiter) const;
  /// Of the ReentrantLock or the like that a thread has parked for.
  Tasks lock_owner(const lf_task_view& waiter) const;
  /// The threads that run Java's code, and so have yet to reach a safepoint. If none does, the JVM's own
  /// thread, which works in one.
  Tasks safepoint_suspects() const;
  /// Whether the object that it has parked for can be read, whatever that is.
  bool has_blocker(const lf_task_view& waiter) const { return blocker_of(waiter) != 0; }

 private:
  std::vector<Address> lock_stack_of(Address thread) const;
  Address object_of(Address thread) const;
  /// A field of a Java object, whose offset is in that variable of the JVM's; and the object that it refers
  /// to.
  Address word_in(Address object, const char* offset) const;
  Address field_of(Address object, const char* offset) const;
  Address blocker_of(const lf_task_view& waiter) const;
  Tasks threads_that(const std::function<bool(Address thread)>& is_wanted) const;
  /// 0 if this version has none of those members, such as "JavaThread::_osthread".
  Address read(Address object, std::initializer_list<const char*> members) const;

  TaskTable& table_;
  lf_user_context context_;
  Address mm_;
  mutable std::map<Address, Address> objects_;  ///< Each JavaThread, by its java.lang.Thread.
  mutable std::map<std::string_view, std::uint32_t> offsets_;
  std::map<std::string, Address> places_;     ///< A member's offset, or a static one's address.
  std::map<std::uint32_t, Address> threads_;  ///< Each JavaThread, by its own thread ID.
};

}  // namespace lockfilter::stalls::snapshot
