#include "stalls/kinds/file_locks.hpp"

#include <fcntl.h>

#include <algorithm>

namespace lockfilter::stalls::snapshot {

template <class T>
T FileLocks::read(Address lock, std::string_view name) const {
  // 6.9 moved the members into a struct of their own.
  return table_.structs.read<T>(lock, "file_lock_core", formatted("flc_{}", name)) |
         table_.structs.read<T>(lock, "file_lock", formatted("fl_{}", name));
}

Address FileLocks::granted_lock_behind(Address request) {
  std::vector<Address> passed;
  Address lock = request;
  while (!granted_.contains(lock) && passed.size() <= table_.tasks.size()) {
    passed.push_back(lock);
    if (const Address blocker = read(lock, "blocker")) {
      lock = blocker;
    } else {
      // A link that is in no list points to itself.
      const Address next = read(lock, "list");
      granted_[lock] = table_.structs.word_at(next) != next ? lock : 0;
    }
  }
  const Address granted = granted_[lock];
  for (const Address each : passed) granted_[each] = granted;
  return granted;
}

const std::vector<Address>& FileLocks::holders_behind(const lf_unreported_wait& wait) {
  const Address lock = wait.blocker != 0 ? granted_lock_behind(wait.blocker) : 0, owner = read(lock, "owner");
  const auto [known, is_new] = holders_.try_emplace(lock);
  if (!is_new || owner == 0) return known->second;

  const auto sharers = table_.by_files().find(owner);
  Tasks tasks = sharers != table_.by_files().end()
                    ? sharers->second
                    : table_.tasks_with([owner](Address file) { return file == owner; });
  // A waiter may have inherited the file that holds the lock, and opened another.
  pass_over(tasks, [&](const lf_task_view* task) {
    return task->unreported.lock_class != LF_NO_CLASS && task->unreported.address == wait.address;
  });
  // As flock(1) does, which has passed the file on to its child.
  pass_over(tasks, [&](const lf_task_view* task) { return table_.activity_of(*task).cause == Cause::child; });
  pass_over(tasks, [taker = read<std::uint32_t>(lock, "pid")](const lf_task_view* task) {
    return task->process != taker;
  });
  return known->second = addresses_of(tasks);
}

std::vector<FileLocks::Granted> FileLocks::posix_locks_of(Address inode) const {
  constexpr std::size_t longest_list = 1000;
  const StructReader& structs = table_.structs;
  const Address context = structs.read(inode, "inode", "i_flctx");
  std::vector<Granted> locks;
  if (context == 0) return locks;
  const Address head = context + structs.types.offset_of("file_lock_context", "flc_posix");
  for (Address link = structs.word_at(head); link != head && link != 0 && locks.size() < longest_list;
       link = structs.word_at(link)) {
    const Address lock = structs.container_of(link, "file_lock_core", "flc_list") |
                         structs.container_of(link, "file_lock", "fl_list");
    locks.push_back({lock, read(lock, "owner"), structs.read(lock, "file_lock", "fl_start"),
                     read<std::uint8_t>(lock, "type") == F_RDLCK});
  }
  return locks;
}

}  // namespace lockfilter::stalls::snapshot
