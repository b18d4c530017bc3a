// Waits for a database of SQLite's. It tries a POSIX lock and sleeps on a timer, so it is in no queue.
#include "stalls/kinds/sqlite.hpp"

#include "filter/attach/user_memory.hpp"
#include "stalls/kinds/file_locks.hpp"
#include "stalls/kinds/kinds.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class SqliteFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.activity.operation.name.ends_with("nanosleep");
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const Address files = structs_.read(sleeper.view.task, "task_struct", "files");
    const auto [known, is_new] = obstacles_.try_emplace(files);
    if (is_new) known->second = obstacles_of(files);
    const std::vector<Obstacle>& obstacles = known->second;
    const UserWait* found = obstacles.empty() ? nullptr : user_wait_of(table_.with_user_stack(sleeper.view));
    if (!found || found->meaning != UserWait::Meaning::polled_lock) return std::nullopt;

    const lf_unreported_wait wait{
        .address = obstacles.front().place, .lock_class = LF_FLOCK_WRITE, .blocker = obstacles.front().lock};
    const bool has_one_file =
        std::ranges::all_of(obstacles, [&](const Obstacle& each) { return each.place == wait.address; });
    return Wait{.what = WaitsFor::of(name_of(wait, sleeper.view, table_.kernel_reader, table_.kernel)),
                .holders = file_locks_.holders_behind(wait),
                .certainty = has_one_file ? Certainty::one_of : Certainty::guess,
                .is_ordinary = true,
                .is_retried = true};
  }

 private:
  struct Obstacle {
    Address place, lock;  ///< The first is where the inode keeps its locks.
  };

  /// Other processes' locks on the bytes that SQLite's file format sets aside for them: those of a database
  /// from 1 GiB on, and the writer's of a WAL index. Readers are in the way only of one that has got to
  /// write.
  std::vector<Obstacle> obstacles_of(Address files) {
    constexpr std::uint64_t pending_byte = 1 << 30, lock_bytes = 512, wal_writers_byte = 120;
    std::vector<Obstacle> writers, readers;
    for (const Address file : open_files(structs_, files)) {
      const Address inode = structs_.read(file, "file", "f_inode"),
                    place = inode + structs_.types.offset_of("inode", "i_flctx");
      std::vector<Obstacle> its_readers;
      bool is_pending = false;
      for (const FileLocks::Granted& lock : file_locks_.posix_locks_of(inode)) {
        if (lock.start - pending_byte >= lock_bytes && lock.start != wal_writers_byte) continue;
        if (lock.owner != files) (lock.is_shared ? its_readers : writers).push_back({place, lock.address});
        is_pending |= lock.owner == files && lock.start == pending_byte && !lock.is_shared;
      }
      if (is_pending) readers.insert(readers.end(), its_readers.begin(), its_readers.end());
    }
    return writers.empty() ? readers : writers;
  }

  FileLocks file_locks_{table_};
  std::map<Address, std::vector<Obstacle>> obstacles_;  ///< By files_struct.
};

}  // namespace

bool may_poll_database(const LiveMachine& machine, const lf_task_view& task, const lf_user_context& context) {
  constexpr std::uint64_t millisecond = 1'000'000, longest_sleep = 100 * millisecond;
  // Beyond that, unwinding is quicker, as its result is remembered.
  constexpr std::size_t max_files = 1000;
  const bool names_clock = report::operation_of(task.stack.activity, {}).name == "clock_nanosleep";
  const std::vector<Address> time =
      machine.user_memory().words(task.mm, argument_in(context, names_clock ? 2 : 0), 2);
  if (time.size() == 2 && (time[0] != 0 || time[1] > longest_sleep || time[1] % millisecond != 0))
    return false;

  // An inode keeps its list of locks from the first that anyone asks for.
  const StructReader structs{machine.kernel().types(), machine.memory()};
  const std::vector<Address> files = open_files(structs, structs.read(task.task, "task_struct", "files"));
  return files.size() > max_files || std::ranges::any_of(files, [&](Address file) {
           return structs.read(structs.read(file, "file", "f_inode"), "inode", "i_flctx") != 0;
         });
}

const WaitKind sqlite_kind{
    {"waits for SQLite's databases",
     file_lock_members + "file.f_inode inode.i_flctx file_lock_context.flc_posix file_lock.fl_start "
                         "file_lock_core.flc_type|file_lock.fl_type"},
    make_finder<SqliteFinder>};

}  // namespace lockfilter::stalls::snapshot
