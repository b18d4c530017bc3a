// Each finder knows one kind of wait: how to find its object from the sleeper's stack, and who can end it.
#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "base/vectors.hpp"
#include "stalls/model/sleeps.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

struct Sleeper {
  const lf_task_view& view;
  const Activity& activity;
  std::span<const __u64> words;
  const OldWait* spin = nullptr;  ///< If it does not sleep after all, but spins for a lock.

  /// Whether a function on its stack has a name that starts so. The scheduler's and the locks' own are not
  /// there.
  bool is_in(std::string_view prefix) const {
    return std::ranges::any_of(activity.stack,
                               [&](const Frame& frame) { return frame.function.starts_with(prefix); });
  }
  bool is_blocked() const { return lf_is_blocked(view.kernel_state) != 0; }
  bool has_on_stack(Address address) const { return address >= view.stack_start && address < view.stack_end; }
};

/// What to look for on stacks, for the holders of something that names none.
struct Clues {
  Address held = 0;
  Address object = 0;         ///< That it is in, if that is known.
  Address latest_holder = 0;  ///< As the kernel has noted it. It may have let go since.
  std::optional<std::uint64_t> holders;
  /// For what a device holds more often than a task: only a task that is blocked in turn will do.
  bool needs_blocked_task = false;
  bool spins = false;                           ///< Then its holder is on a CPU.
  bool (*may_hold)(const Activity&) = nullptr;  ///< For what is held only within certain calls.
};

/// What is known of the tasks that the kernel's own structs lead to.
enum class Certainty {
  each,    ///< Each of them holds the wait up.
  one_of,  ///< One of them does.
  guess,   ///< One of them may.
};

/// When a task in a long wait is stuck, and does not merely await work.
enum class Stuckness { certain, behind_busy_task, behind_stuck_task, never };

struct Wait {
  WaitsFor what;
  Cause cause = Cause::other;  ///< For a lock, only if no task holds it.
  std::string cause_object;
  bool reads = false;  ///< Of a lock.
  std::vector<Address> holders;
  Certainty certainty = Certainty::each;
  std::optional<Clues> clues;
  Limit limit;  ///< If there is one, it is the cause.
  lf_evidence evidence = LF_BY_OWNER;
  Stuckness stuck = Stuckness::certain;
  bool is_ordinary = false;         ///< As in a snapshot's entry.
  bool is_retried = false;          ///< Its task may time out, and sleep again in the same place.
  std::uint64_t stack_pointer = 0;  ///< As in a snapshot's entry.
  /// Does what takes long, for the few waits that are followed.
  std::function<void(Wait&)> complete;
};

inline std::vector<Address> addresses_of(const Tasks& tasks) {
  return transformed<Address>(tasks, &lf_task_view::task);
}

/// Drops the processes of which every thread is unlikely, unless that leaves none.
inline void pass_over(Tasks& tasks, const std::function<bool(const lf_task_view*)>& is_unlikely) {
  std::set<std::pair<std::uint32_t, std::uint64_t>> likely;
  for (const lf_task_view* task : tasks) {
    if (!is_unlikely(task)) likely.emplace(task->id.pid, task->id.process_started);
  }
  std::erase_if(tasks, [&](const lf_task_view* task) {
    return !likely.empty() && !likely.contains({task->id.pid, task->id.process_started});
  });
}

class Finder {
 public:
  explicit Finder(TaskTable& table) : table_(table), structs_(table.structs) {}
  virtual ~Finder() = default;

  /// Whether it can be this kind of wait at all. If so, and the finder is off, that is a warning.
  virtual bool suits(const Sleeper& sleeper) const = 0;
  /// Nothing if it is not. It is asked only if the kernel has all the members that its kind lists.
  virtual std::optional<Wait> find(const Sleeper& sleeper) = 0;

 protected:
  TaskTable& table_;
  const StructReader& structs_;
};

/// The home of one kind of wait is a file that defines this.
struct WaitKind {
  kernel::Reader reader;  ///< The members of the kernel's structs that its finder reads.
  std::unique_ptr<Finder> (*make)(TaskTable& table);
};

template <class Kind>
std::unique_ptr<Finder> make_finder(TaskTable& table) {
  return std::make_unique<Kind>(table);
}

extern const WaitKind unreported_kind, locks_kind, fuse_kind, lookup_kind, journal_kind, btrfs_kind,
    xfs_log_kind, work_kind, rcu_kind, vfork_kind, storage_kind, runtimes_kind, sqlite_kind, peers_kind;
/// A sleeper's kind is the first whose finder knows it.
inline constexpr std::array wait_kinds{
    &unreported_kind, &locks_kind, &fuse_kind,  &lookup_kind,  &journal_kind,  &btrfs_kind,  &xfs_log_kind,
    &work_kind,       &rcu_kind,   &vfork_kind, &storage_kind, &runtimes_kind, &sqlite_kind, &peers_kind};

extern const kernel::Reader disk_users_reader;

/// The members that each kind of wait reads, and those that they share.
inline std::vector<const kernel::Reader*> all_readers() {
  std::vector readers{&kernel::user_memory_reader, &kernel::paths_reader, &kernel::objects_reader,
                      &disk_users_reader};
  for (const WaitKind* kind : wait_kinds) readers.push_back(&kind->reader);
  return readers;
}

/// What TaskTable::tasks_with() reads.
inline const std::string open_file_members = "task_struct.files files_struct.fdt fdtable.max_fds fdtable.fd ";

/// What TaskTable::worker_of() reads.
inline const std::string worker_members =
    "task_struct.worker_private kthread.data worker.task worker.current_work ";

/// What FileLocks reads.
inline const std::string file_lock_members =
    open_file_members +
    "file_lock_core.flc_owner|file_lock.fl_owner file_lock_core.flc_blocker|file_lock.fl_blocker "
    "file_lock_core.flc_pid|file_lock.fl_pid file_lock_core.flc_list|file_lock.fl_list ";

inline constexpr std::string_view unreadable_futex =
    "some threads that sleep on a futex may be waiting for a lock, but its page is not in memory or cannot "
    "be read";

/// For a wait whose futex, if it has one, has been classified. A futex that is no lock has an idle object.
NamedLock name_of(const lf_unreported_wait& wait, const lf_task_view& waiter,
                  const KernelReader& kernel_reader, KernelFacts& kernel);

}  // namespace lockfilter::stalls::snapshot
