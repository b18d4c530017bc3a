#include "stalls/output/remedies.hpp"

#include <algorithm>
#include <map>

#include "base/vectors.hpp"

namespace lockfilter::stalls {
namespace {

/// The first three are lists with blanks between, of which an empty one stands for anything.
struct Remedy {
  std::string_view causes;
  std::string_view awaited;  ///< A lock's class, variable or kind, or a kind of wait.
  std::string_view clues;  ///< The root's system call or limit; or with a star, a part of a function's name.
  std::string_view text;   ///< It applies only if all of its words in capitals have values.
};

// In each table the first that applies wins, and so does the first table.
// clang-format off
/// These keep a holder whatever it holds.
constexpr Remedy for_limits[] = {
  {"deadlock", "", "", "end one of its tasks, and have the code take these locks in one order"},
  {"stopped", "", "", "let ROOT go on: send it SIGCONT, detach its debugger, or thaw its cgroup"},
  {"owner-exited", "", "", "restart ROOT, and have each thread unlock before it exits, or make the mutex robust"},
  {"forked", "", "", "restart ROOT, and have it call exec right after fork, or guard that mutex with pthread_atfork"},
  {"frozen", "", "", "thaw it with fsfreeze -u PATH, unless a snapshot is still being taken"},
  {"cpu-quota", "", "", "raise cpu.max of OBJECT, or limit it with cpu.weight instead"},
  {"io-limit", "", "io.latency", "raise the target in io.latency of OBJECT, which holds its siblings back"},
  {"io-limit", "", "io.cost", "raise io.weight of OBJECT"},
  {"io-limit", "", "", "raise io.max of OBJECT, or move the process out of OBJECT"},
  {"cgroup-reclaim", "", "", "raise LIMIT of OBJECT, or have it use less memory"},
  {"cpu-quota io-limit cgroup-reclaim", "", "", "raise that limit, on the cgroup of ROOT or on one above it"},
  {"reclaim", "", "", "free some memory, or raise vm.watermark_scale_factor so that kswapd starts sooner"},
  {"compaction", "", "", "set /sys/kernel/mm/transparent_hugepage/defrag to defer, or raise vm.compaction_proactiveness"},
  {"no-cpu", "", "", "lower the priority or the cpu.weight of USER, or keep it to other CPUs"},
  {"no-cpu", "", "", "raise the priority or the cpu.weight of ROOT, or give it more CPUs"},
  {"dirty-throttle disk journal", "", "", "limit USER with io.max, or move its files to another disk"},
  {"idle", "postgres::lock", "", "have that client commit, and set idle_in_transaction_session_timeout"},
  {"idle", "", "", "have HOLDER let go before it waits for its next request"},
  {"fuse", "", "", "restart the FUSE server of OBJECT, or write to its abort file in /sys/fs/fuse/connections"},
};

constexpr Remedy for_locks[] = {
  {"", "mmap_lock", "smaps* numa_map*", "have HOLDER read smaps and numa_maps less often; /proc/PID/status gives the totals without this lock"},
  {"", "mmap_lock", "clone clone3 fork", "have HOLDER start programs with posix_spawn, which copies no page tables"},
  {"page-fault disk", "mmap_lock", "", "keep the mapped files in memory; since Linux 6.6 most faults do not take this lock"},
  {"cpu", "mmap_lock", "mmap munmap mprotect mremap brk", "have HOLDER keep its memory mapped, as by raising MALLOC_MMAP_THRESHOLD_ and MALLOC_TRIM_THRESHOLD_"},
  {"rcu", "cgroup_mutex cgroup_threadgroup_rwsem", "", "mount cgroup2 with favordynmods, or start processes in their cgroup with CLONE_INTO_CGROUP"},
  {"", "cgroup_mutex cgroup_threadgroup_rwsem", "", "create, remove and enter cgroups less often"},
  {"", "cgroup_rstat_lock rstat_base_lock", "", "read cpu.stat, io.stat and memory.stat less often"},
  {"", "rtnl_mutex", "ethtool*", "have HOLDER query the device with ethtool less often"},
  {"", "rtnl_mutex pernet_ops_rwsem", "cleanup_net* unshare clone clone3", "create and destroy network namespaces less often"},
  {"rcu", "rtnl_mutex", "", "change links less often, and delete them in batches with ip link delete group"},
  {"", "cpu_hotplug_lock", "cpu_down* cpu_up*", "have HOLDER take CPUs off line less often"},
  {"", "namespace_sem mount_lock", "", "mount and unmount less often, and keep fewer mounts in each namespace"},
  {"", "kernfs_root::kernfs_rwsem", "", "read sysfs and cgroupfs less often, and create fewer cgroups and devices"},
  {"", "shrinker_rwsem", "", "upgrade to Linux 6.7 or later, whose reclaim does without this lock"},
  {"", "slab_mutex", "read", "have HOLDER read /proc/slabinfo less often"},
  {"", "tasklist_lock", "", "start and end processes and threads less often, as with a pool"},
  {"", "oom_lock", "", "free some memory, or set memory.max on the cgroup that grows"},
  {"", "zone::lock", "", "lengthen the CPUs' lists of free pages with vm.percpu_pagelist_high_fraction, or use huge pages"},
  {"", "lruvec::lru_lock", "", "spread the work over several cgroups, each of which has its own such lock"},
  {"", "address_space::i_mmap_rwsem inode::i_data.i_mmap_rwsem", "", "start and end the processes that map this file less often"},
  {"", "file::f_pos_lock", "", "use pread and pwrite, or open the file once for each thread"},
  {"", "files_struct::file_lock", "", "open and close files less often, or spread the threads over several processes"},
  {"", "dentry::d_lockref.lock", "fsnotify* inotify_add_watch", "drop the negative dentries of FILE, by writing 2 to /proc/sys/vm/drop_caches"},
  {"", "inode::i_rwsem", "getdents64", "have HOLDER list FILE less often, or split that folder up"},
  {"", "inode::i_rwsem", "write writev pwrite64 fallocate", "have HOLDER write to FILE in smaller pieces, or to a file of its own"},
  {"", "super_block::s_vfs_rename_mutex", "", "rename files within one folder, which does not take this lock"},
  {"", "super_block::s_umount", "ovl_sync_fs*", "mount the overlay with the option volatile, if its data need not survive a crash"},
  {"", "super_block::s_umount", "sync syncfs", "have HOLDER call fsync on its own files, and not sync"},
  {"", "ovl_inode::lock", "", "put FILE on a volume, so that it is not copied up"},
  {"cpu", "python::gil", "", "move the computing of HOLDER to another process, or to code that releases the GIL"},
  {"cpu", "java::safepoint", "", "add -XX:+UseCountedLoopSafepoints, or use the G1 collector, which does"},
  {"", "postgres::lock", "", "shorten the transaction of HOLDER, and set lock_timeout for those that wait"},
  {"cpu", "glibc::malloc", "", "raise MALLOC_ARENA_MAX, or have HOLDER allocate and trim less"},
  {"pipe peer", "glibc::stdio", "", "have the reader of that output keep up, or log to a file"},
  {"cpu", "futex flock runtime", "", "have HOLDER compute less while it holds the lock, or split the lock"},
  {"disk journal page-fault network pipe peer child timer work other", "futex flock runtime", "", "have HOLDER let go of the lock before it waits"},
};

constexpr Remedy for_causes[] = {
  {"dirty-throttle", "", "", "write less at a time, or to a faster disk; a lower vm.dirty_background_bytes starts writeback sooner"},
  {"disk", "", "", "check the latency of OBJECT with iostat -x, and its errors with dmesg"},
  {"journal", "", "", "call fsync less often on OBJECT, or give these files a file system of their own"},
  {"page-fault", "", "", "keep the pages of ROOT in memory, with mlock or memory.low"},
  {"network", "", "", "check the server at OBJECT, and the network on the way"},
  {"rcu", "", "", "write 1 to /sys/kernel/rcu_expedited, if every CPU can bear the interrupts"},
  {"pipe peer", "", "", "have the process at the other end from ROOT keep up, or restart it"},
  {"child", "", "", "end the child that ROOT waits for, or give it a timeout"},
  {"cpu", "peer child vfork condition work", "", "profile HOLDER, whose computing is the wait"},
  {"timer", "peer child vfork condition", "", "shorten or remove the sleep in HOLDER"},
};
// clang-format on

using Values = std::map<std::string_view, std::string>;

std::string name_with_number(const std::string& comm, std::optional<std::uint32_t> pid) {
  return printable(comm) + (pid ? formatted("[{}]", *pid) : "");
}

/// What the rows are held against.
class Symptoms {
 public:
  explicit Symptoms(const Chain& chain)
      : root_(chain.links.back()),
        reason_(chain.cause()),
        waiter_(chain.holder() && root_.cause != Cause::lock && !chain.is_cycle() ? chain.links.end()[-2]
                                                                                  : root_),
        cause_(chain.is_cycle()                           ? "deadlock"
               : root_.is_stopped                         ? "stopped"
               : &reason_ == &root_ && !root_.has_state() ? ""
                                                          : name_of(reason_.cause)) {
    const std::string root = name_with_number(root_.task.comm, root_.task.pid),
                      object = printable(reason_.cause_object);
    const User* user = reason_.main_user();
    const NamedLock* lock = waiter_.awaited_lock();
    values_ = {{"ROOT", root},
               {"HOLDER", &waiter_ != &root_ ? root : ""},
               {"USER", user && !user->comm.empty() ? name_with_number(user->comm, user->pid) : ""},
               {"OBJECT", object},
               {"PATH", object.empty() ? "" : shell_word(object)},
               {"LIMIT", printable(reason_.limit.file)},
               {"FILE", lock && lock->object ? printable(lock->object->name) : ""}};
  }

  /// Empty if it does not apply.
  std::string text_of(const Remedy& remedy) const {
    const auto is_cause = [this](std::string_view cause) { return cause == cause_; };
    const bool applies = has(remedy.causes, is_cause) &&
                         has(remedy.awaited, std::bind_front(&Symptoms::awaits, this)) &&
                         has(remedy.clues, std::bind_front(&Symptoms::shows, this));
    return applies ? filled(remedy.text) : "";
  }

 private:
  template <class Test>
  static bool has(std::string_view list, const Test& test) {
    return list.empty() || std::ranges::any_of(split(list, ' '), test);
  }

  bool awaits(std::string_view what) const {
    if (!waiter_.waits_for) return false;
    const NamedLock* lock = waiter_.awaited_lock();
    return what == waiter_.waits_for->kind || what == waiter_.awaited_class() ||
           (lock && lock->object && what == lock->object->lock_class);
  }

  bool shows(std::string_view clue) const {
    if (clue == reason_.limit.file) return true;
    return &waiter_ != &root_ &&
           (clue.ends_with('*') ? root_.passes_through({clue.substr(0, clue.size() - 1)})
                                : clue == root_.operation.name);
  }

  std::string filled(std::string_view text) const {
    std::vector<std::string> words;
    for (const std::string_view word : split(text, ' ')) {
      const std::string_view bare = word.substr(0, word.find_first_of(",;:"));
      const auto value = values_.find(bare);
      if (value != values_.end() && value->second.empty()) return {};
      words.push_back(value != values_.end() ? formatted("{}{}", value->second, word.substr(bare.size()))
                                             : std::string(word));
    }
    return join(words, " ");
  }

  const Link &root_, &reason_;
  const Link&
      waiter_;  ///< For what the root holds. It is the root if no holder is known of what that awaits.
  std::string_view cause_;
  Values values_;
};

std::string in_code(std::string_view list) {
  return join(transformed(split(list, ' '), [](std::string_view word) { return formatted("`{}`", word); }),
              ", ");
}

std::string table_of(std::span<const Remedy> remedies) {
  std::string table = "| Cause | Waited for | Root is in | Try |\n|---|---|---|---|\n";
  for (const Remedy& each : remedies)
    table += formatted("| {} | {} | {} | {} |\n", in_code(each.causes), in_code(each.awaited),
                       in_code(each.clues), each.text);
  return table;
}

}  // namespace

std::string remedy_for(const Chain& chain) {
  if (chain.may_be_idle) return {};
  const Symptoms symptoms(chain);
  for (const std::span<const Remedy> table :
       std::initializer_list<std::span<const Remedy>>{for_limits, for_locks, for_causes}) {
    for (const Remedy& remedy : table) {
      if (const std::string text = symptoms.text_of(remedy); !text.empty())
        return (chain.has_guess() ? "if so, " : "") + text;
    }
  }
  return {};
}

std::string remedies_in_markdown() {
  return formatted("## Whatever the lock\n\n{}\n## By the lock\n\n{}\n## Otherwise\n\n{}",
                   table_of(for_limits), table_of(for_locks), table_of(for_causes));
}

}  // namespace lockfilter::stalls
