// A chain leads from a task that waits, by way of those that it waits for, to a root.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/report/task_groups.hpp"
#include "stalls/model/activity.hpp"

namespace lockfilter::stalls {

using report::Task;
using report::without_cpu;

/// A task as the kernel reports it, before its cgroup and container have names.
struct TaskId {
  std::uint32_t pid = 0, tid = 0;
  std::uint64_t cgroup = 0;
  std::array<char, sizeof(lf_task_id::comm)> comm{}, process_comm{};
  std::uint64_t process_started = 0, started = 0;
  std::uint32_t one_of_threads = 0;  ///< As in a Task.

  static TaskId of(const lf_task_id& task);
  auto operator<=>(const TaskId&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// `started` is when we began to watch.
Task describe(const TaskId& id, KernelFacts& kernel, std::uint64_t started = UINT64_MAX);

inline constexpr std::string_view evidence_names[] = {"owner", "hook", "release", "wake", "peer", "stack"};
inline std::string_view name_of(lf_evidence evidence) { return evidence_names[evidence]; }

/// A lock's label, followed by its object if the label does not name that.
std::string name_of(const NamedLock& lock);

struct WaitsFor {
  std::string kind;    ///< A lock's, or such as "journal".
  std::string object;  ///< A path, a mount, a device or a function. Empty if it is not known.
  std::string text;    ///< "the journal of vda". It is printable, as is the next.
  std::string role;    ///< What the next task in the chain does: "commits the journal of vda".
  std::optional<NamedLock> lock;
  std::string device_text;  ///< "the disk vda", if that is what ends the wait.

  static WaitsFor of(const NamedLock& lock);
  /// The device and the mount are empty if they are not known.
  static WaitsFor journal_of(const std::string& device, const Activity& waiter);
  static WaitsFor fuse_server_of(const std::string& mount);
};

/// The tasks that a stack suggests as the holders of something that names none, the likeliest first.
struct Suspects {
  std::vector<Task> tasks;  ///< Only the first few dozen.
  std::size_t count = 0;
  std::optional<std::uint64_t> holders;  ///< How many there are, if that is recorded.

  bool fit_the_count() const { return count > 0 && count <= holders.value_or(0); }
};

/// The processes of one name and cgroup, with their share of a CPU, of a disk's queue or of its dirty pages.
struct User {
  std::string comm;                  ///< Empty if only a cgroup or a file is known.
  std::optional<std::uint32_t> pid;  ///< Nothing if there are several.
  std::string cgroup, container, file;
  unsigned percent = 0;
};
using Users = std::vector<User>;  ///< The largest share first.

struct Link : Activity {
  Task task;
  State state = State::running;
  lf_evidence evidence = LF_BY_OWNER;  ///< That the link before this one waits for it.
  std::optional<WaitsFor> waits_for;
  std::shared_ptr<const Suspects> suspects;  ///< For what it waits for.
  std::optional<std::uint64_t> off_cpu_ns;   ///< Since it last ran, as of a snapshot.
  bool is_stopped = false;
  bool is_unseen = false;  ///< It is known to have ended a wait, but not what it did until then.
  bool reads = false;      ///< Of the lock that it waits for.
  Users users;             ///< Of what its cause names.
  /// If not 0, that many readers held the lock. It was the last of them to let go, and is blamed for all.
  std::uint32_t last_of_readers = 0;

  /// The first of its users, unless that has little or is its own process or their like.
  const User* main_user() const;

  /// Sets the cause to match.
  void wait_for(const NamedLock& lock, bool to_read);
  /// For a lock that no task holds: the cause is disk, owner_exited or forked.
  void wait_without_holder(Cause why);
  /// Whether `state` means anything.
  bool has_state() const { return task.one_of_threads == 0 && !is_unseen; }
  std::string awaited_text() const { return waits_for ? waits_for->text : "a sleep"; }
  /// In words that are the same on every machine: "inode::i_rwsem", "mmap_lock", "journal".
  std::string awaited_class() const;
  /// Null unless it waits for a lock.
  const NamedLock* awaited_lock() const { return waits_for && waits_for->lock ? &*waits_for->lock : nullptr; }
  bool has_no_holder() const {
    return awaited_lock() && (cause == Cause::disk || cause == Cause::owner_exited || cause == Cause::forked);
  }
};

/// Whether those who would write to a frozen file system wait for it.
bool is_freeze_lock(const NamedLock& lock);

struct Chain {
  std::vector<Link> links;        ///< From a victim to the root.
  std::size_t cycle_length = 0;   ///< If not 0, the last so many links wait for one another in a ring.
  std::size_t omitted_links = 0;  ///< From the middle.
  std::uint64_t wait_ns = 0;
  std::size_t victims = 1;
  bool may_be_idle = false;  ///< Its victims may only be waiting for work, so it accuses nobody.

  bool is_cycle() const { return cycle_length > 0; }
  /// Whether any link is a guess, which makes one of all that follows it.
  bool has_guess() const;
  /// The task that its victim waits for. Null if that is not known.
  const Task* holder() const {
    return links.size() > 1 ? &links[1].task : is_cycle() ? &links[0].task : nullptr;
  }
  /// The link whose cause is the chain's.
  const Link& cause() const;
  /// Without its victim, unless the cycle leads back to that. It must have a holder.
  Chain from_holder() const;
};

}  // namespace lockfilter::stalls
