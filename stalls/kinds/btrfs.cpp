// Waits for a transaction of btrfs. Whichever task asks for a commit carries it out, and first waits for the
// tasks that have a handle.
#include "stalls/kinds/wait_queues.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

bool awaits_commit(const Activity& activity) {
  return activity.passes_through({"wait_current_trans", "wait_for_commit"});
}

class BtrfsFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() && sleeper.activity.cause == Cause::journal &&
           (sleeper.is_in("btrfs_") || sleeper.is_in("transaction_kthread") ||
            sleeper.is_in("start_transaction"));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    btrfs_.emplace(*table_.structs_for(btrfs_kind.reader));
    const Address file_system = file_system_of(sleeper);
    if (file_system == 0) return std::nullopt;
    const std::string device = table_.names.device_of(btrfs_->read(file_system, "btrfs_fs_info", "sb"));
    Wait wait{.what = WaitsFor::journal_of(device, sleeper.activity),
              .cause = Cause::journal,
              .cause_object = device};
    if (sleeper.is_in("wait_log_commit")) return wait;

    const bool awaits_space = sleeper.activity.sleeps_in({"reserve_"});
    const bool needs_committer = awaits_commit(sleeper.activity);
    for (const lf_task_view& task : table_.tasks) {
      if (task.task == sleeper.view.task) continue;
      if (awaits_space ? reclaims_space(task, file_system)
                       : handle_is_on(task) == file_system && (!needs_committer || commits(task)))
        wait.holders.push_back(task.task);
    }
    if (needs_committer) wait.certainty = Certainty::one_of;
    return wait;
  }

 private:
  bool is_file_system(Address address) const {
    return address != 0 &&
           btrfs_->read(btrfs_->read(address, "btrfs_fs_info", "sb"), "super_block", "s_fs_info") ==
               address &&
           btrfs_->read(btrfs_->read(address, "btrfs_fs_info", "tree_root"), "btrfs_root", "fs_info") ==
               address;
  }

  Address handle_is_on(const lf_task_view& task) const {
    return btrfs_->read(structs_.read(task.task, "task_struct", "journal_info"), "btrfs_trans_handle",
                        "fs_info");
  }

  Address file_system_of(const Sleeper& sleeper) {
    const Address head = queues_.head_of(sleeper);
    std::vector<Address> candidates{
        btrfs_->container_of(head, "btrfs_fs_info", "transaction_wait"),
        btrfs_->read(btrfs_->container_of(head, "btrfs_transaction", "commit_wait"), "btrfs_transaction",
                     "fs_info"),
        handle_is_on(sleeper.view),
        btrfs_->read(sleeper.view.stack.objects.super_block, "super_block", "s_fs_info")};
    std::ranges::copy(sleeper.words, std::back_inserter(candidates));
    const auto found =
        std::ranges::find_if(candidates, [this](Address each) { return is_file_system(each); });
    return found != candidates.end() ? *found : 0;
  }

  bool commits(const lf_task_view& task) {
    const Activity& activity = table_.activity_of(task);
    // One that runs has no frames, but the outer part of its stack stands still.
    if (activity.stack.empty())
      return mentions(table_.kernel.functions(), table_.outer_words_of(task), "btrfs_commit_transaction");
    return !awaits_commit(activity) &&
           std::ranges::any_of(activity.functions(), [](std::string_view function) {
             return report::whole_function(function) == "btrfs_commit_transaction";
           });
  }

  bool reclaims_space(const lf_task_view& task, Address file_system) const {
    const Address item = structs_.read(table_.worker_of(task), "worker", "current_work");
    return std::ranges::any_of(std::array{"async_reclaim_work", "async_data_reclaim_work"},
                               [&](const char* member) {
                                 return btrfs_->container_of(item, "btrfs_fs_info", member) == file_system;
                               });
  }

  std::optional<StructReader> btrfs_;
  WaitQueues queues_{table_};
};

}  // namespace

const WaitKind btrfs_kind{
    {"waits for the transactions of btrfs",
     wait_queue_members + worker_members +
         "task_struct.journal_info super_block.s_fs_info btrfs_fs_info.sb btrfs_fs_info.tree_root "
         "btrfs_fs_info.transaction_wait btrfs_fs_info.async_reclaim_work "
         "btrfs_fs_info.async_data_reclaim_work "
         "btrfs_root.fs_info btrfs_transaction.commit_wait btrfs_transaction.fs_info "
         "btrfs_trans_handle.fs_info",
     "btrfs", "btrfs_fs_info"},
    make_finder<BtrfsFinder>};

}  // namespace lockfilter::stalls::snapshot
