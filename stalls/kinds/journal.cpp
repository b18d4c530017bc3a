// Waits in the journal of ext4. Tasks wait for its thread to commit, and that waits for the tasks that have a
// handle.
#include "bpf/abi/lock_words.h"
#include "stalls/kinds/wait_queues.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class JournalFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() &&
           (sleeper.is_in("jbd2_") ||
            (sleeper.activity.cause == Cause::journal &&
             (sleeper.is_in("ext4_") || sleeper.is_in("__ext4_") || sleeper.is_in("start_this_handle"))));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const Address head = queues_.head_of(sleeper);
    const auto jbd2 = head != 0 ? table_.structs_for(journal_kind.reader) : std::nullopt;
    if (!jbd2) return std::nullopt;

    for (const std::string_view queue :
         {"j_wait_done_commit", "j_wait_transaction_locked", "j_wait_updates", "j_wait_reserved"}) {
      const Address journal = jbd2->container_of(head, "journal_s", queue),
                    super_block = jbd2->read(journal, "journal_s", "j_superblock");
      if (super_block == 0 ||
          jbd2->read(jbd2->read(journal, "journal_s", "j_sb_buffer"), "buffer_head", "b_data") != super_block)
        continue;
      const std::string device = table_.names.block_device_at(jbd2->read(journal, "journal_s", "j_fs_dev"));
      const bool awaits_handles = queue == "j_wait_updates" || queue == "j_wait_reserved";
      WaitsFor what = WaitsFor::journal_of(device, sleeper.activity);
      if (awaits_handles) what.role = "has a handle on " + what.text;
      return Wait{.what = what,
                  .cause = Cause::journal,
                  .cause_object = device,
                  .holders = awaits_handles ? users_of(journal, *jbd2, sleeper)
                                            : std::vector{committer_of(journal, *jbd2)}};
    }
    return std::nullopt;
  }

 private:
  /// Whoever has raised a barrier, as for a freeze, keeps new handles out just as a commit does.
  static Address committer_of(Address journal, const StructReader& jbd2) {
    const Address barrier = jbd2.read(journal, "journal_s", "j_barrier.owner") |
                            jbd2.read(journal, "journal_s", "j_barrier.rtmutex.owner");
    return barrier != 0 ? barrier & ~Address{LF_OWNER_FLAGS} : jbd2.read(journal, "journal_s", "j_task");
  }

  std::vector<Address> users_of(Address journal, const StructReader& jbd2, const Sleeper& sleeper) const {
    std::vector<Address> users;
    for (const lf_task_view& task : table_.tasks) {
      const Address handle = structs_.read(task.task, "task_struct", "journal_info");
      if (task.task != sleeper.view.task &&
          jbd2.read(jbd2.read(handle, "jbd2_journal_handle", "h_transaction"), "transaction_s",
                    "t_journal") == journal)
        users.push_back(task.task);
    }
    return users;
  }

  WaitQueues queues_{table_};
};

}  // namespace

const WaitKind journal_kind{
    {"waits for ext4's journal",
     wait_queue_members +
         "journal_s.j_wait_done_commit journal_s.j_wait_transaction_locked journal_s.j_wait_updates "
         "journal_s.j_wait_reserved journal_s.j_superblock journal_s.j_sb_buffer journal_s.j_fs_dev "
         "journal_s.j_task journal_s.j_barrier.owner|journal_s.j_barrier.rtmutex.owner buffer_head.b_data "
         "task_struct.journal_info jbd2_journal_handle.h_transaction transaction_s.t_journal",
     "jbd2", "journal_s"},
    make_finder<JournalFinder>};

}  // namespace lockfilter::stalls::snapshot
