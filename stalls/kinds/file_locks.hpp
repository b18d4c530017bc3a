#pragma once

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {

/// Finds who can let go of a file lock. A POSIX lock belongs to a process, and the others to an open file,
/// which several processes can have. None of them names a thread.
class FileLocks {
 public:
  explicit FileLocks(TaskTable& table) : table_(table) {}

  /// All the threads of the processes that may hold up that wait.
  const std::vector<Address>& holders_behind(const lf_unreported_wait& wait);

  struct Granted {
    Address address, owner;
    std::uint64_t start;
    bool is_shared;
  };
  std::vector<Granted> posix_locks_of(Address inode) const;

 private:
  /// A member of a lock or a request, by the end of its name.
  template <class T = Address>
  T read(Address lock, std::string_view name) const;
  /// Requests queue behind requests. 0 if the first of them has been woken, and has yet to take the lock.
  Address granted_lock_behind(Address request);

  TaskTable& table_;
  std::unordered_map<Address, Address> granted_;               ///< By request.
  std::unordered_map<Address, std::vector<Address>> holders_;  ///< By lock.
};

}  // namespace lockfilter::stalls::snapshot
