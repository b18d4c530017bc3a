#include "stalls/kinds/postgres.hpp"

#include "filter/attach/user_memory.hpp"
#include "stalls/kinds/threads.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

/// The lock manager's structs, as they have been since PostgreSQL 9.6. They are in memory that all backends
/// share, but a page is mapped only in those that have used it.
class LockManager {
 public:
  struct Request {
    Address lock = 0, proclock = 0;
    unsigned mode = 0;
  };

  LockManager(const UserMemory& memory, const Tasks& backends) : memory_(memory), backends_(backends) {}

  /// A PGPROC that waits points to its LOCK and then to its PROCLOCK, which points back to both.
  std::optional<Request> request_of(Address proc) const {
    constexpr std::size_t reach = 48;
    const std::vector<Address> words = read(proc, reach);
    for (std::size_t i = 0; i + 2 < words.size(); ++i) {
      const auto mode = static_cast<unsigned>(words[i + 2]);
      if (mode > 0 && mode < conflicts.size() && words[i] != 0 &&
          read(words[i + 1], 2) == std::vector{words[i], proc})
        return Request{words[i], words[i + 1], mode};
    }
    return std::nullopt;
  }

  /// The PGPROCs that hold its lock in a mode which keeps it out, or keeps out one that is queued with it.
  std::set<Address> holders_against(const Request& request) const {
    enum Word { lock, proc, group_leader, held_modes, link, next_link, words };
    constexpr std::size_t longest_list = 10'000;
    std::map<Address, unsigned> held;
    const Address first = request.proclock + link * sizeof(Address);
    Address node = first;
    for (std::size_t i = 0; i < longest_list; ++i) {
      // The list's head is in the LOCK.
      const std::vector<Address> proclock = read(node - link * sizeof(Address), words);
      if (proclock.size() < words || proclock[next_link] == first) i = longest_list;
      if (proclock.size() < words) break;
      if (node != first && proclock[lock] == request.lock)
        held[proclock[proc]] = static_cast<unsigned>(proclock[held_modes]);
      node = proclock[next_link];
    }
    unsigned in_the_way = conflicts.at(request.mode);
    if (std::ranges::none_of(held, [&](const auto& each) { return (each.second & in_the_way) != 0; })) {
      for (const auto& [other, modes] : held) {
        const auto queued = request_of(other);
        if (queued && queued->lock == request.lock && (conflicts.at(request.mode) >> queued->mode & 1) != 0)
          in_the_way |= conflicts.at(queued->mode);
      }
    }
    std::set<Address> holders;
    for (const auto& [other, modes] : held) {
      if ((modes & in_the_way) != 0) holders.insert(other);
    }
    return holders;
  }

 private:
  /// For each mode, from ACCESS SHARE, which is 1, to ACCESS EXCLUSIVE: a bit for each that it conflicts
  /// with.
  static constexpr std::array<unsigned, 9> conflicts{0,     0x100, 0x180, 0x1e0, 0x1f0,
                                                     0x1d8, 0x1f8, 0x1fc, 0x1fe};

  std::vector<Address> read(Address address, std::size_t count) const {
    for (const lf_task_view* backend : backends_) {
      if (std::vector<Address> words = memory_.words(backend->mm, address, count); words.size() == count)
        return words;
    }
    return {};
  }

  const UserMemory& memory_;
  const Tasks& backends_;
};

/// The processes of its server, starting with itself.
Tasks backends_with(const TaskTable& table, const lf_task_view& waiter) {
  const auto parent_of = [&](const lf_task_view& task) {
    return table.structs.read(task.task, "task_struct", "real_parent");
  };
  Tasks backends{&waiter};
  for (const lf_task_view& task : table.tasks) {
    if (task.runtime == waiter.runtime && task.task != waiter.task && parent_of(task) == parent_of(waiter))
      backends.push_back(&task);
  }
  return backends;
}

}  // namespace

Tasks postgres_lock_owners(TaskTable& table, const lf_task_view& waiter) {
  const UserMemory& memory = table.machine.user_memory();
  const Tasks backends = backends_with(table, waiter);
  // All are forks of one process, so each has the variable at the same address.
  const Address variable = table.kernel.variable_in(table.kernel_reader.user_context(waiter), "MyProc");
  const LockManager locks(memory, backends);
  const auto request = variable != 0 ? locks.request_of(memory.word(waiter.mm, variable)) : std::nullopt;
  const std::set<Address> holders = request ? locks.holders_against(*request) : std::set<Address>{};
  Tasks owners = backends;
  std::erase_if(owners,
                [&](const lf_task_view* task) { return !holders.contains(memory.word(task->mm, variable)); });
  return owners;
}

/// A process puts off its interrupts for as long as it has an LWLock.
Tasks lwlock_suspects(TaskTable& table, const lf_task_view& waiter) {
  const Address count =
      table.kernel.variable_in(table.kernel_reader.user_context(waiter), "InterruptHoldoffCount");
  Tasks suspects = backends_with(table, waiter);
  std::erase_if(suspects, [&](const lf_task_view* task) {
    return static_cast<std::uint32_t>(table.machine.user_memory().word(task->mm, count)) == 0 ||
           futex_awaited_by(table, *task) != 0;
  });
  return suspects;
}

}  // namespace lockfilter::stalls::snapshot
