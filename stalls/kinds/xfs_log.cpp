// Waits for the log of XFS. Workers write what has been committed to it, and a thread frees space in it. Once
// its buffers are on their way, only the disk is left to wait for.
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class XfsLogFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() && sleeper.activity.cause == Cause::journal &&
           (sleeper.is_in("xlog_") || sleeper.is_in("xfs_log_"));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const StructReader xfs = *table_.structs_for(xfs_log_kind.reader);
    const Address log = log_of(sleeper, xfs);
    if (log == 0) return std::nullopt;
    const std::string device =
        table_.names.device_of(xfs.read(xfs.read(log, "xlog", "l_mp"), "xfs_mount", "m_super"));
    Wait wait{.what = WaitsFor::journal_of(device, sleeper.activity),
              .cause = Cause::journal,
              .cause_object = device};
    if (sleeper.is_in("xlog_grant_head_wait")) {
      wait.holders = {xfs.read(xfs.read(log, "xlog", "l_ailp"), "xfs_ail", "ail_task")};
    } else if (sleeper.is_in("xlog_cil_") && !sleeper.is_in("xlog_cil_push_work")) {
      const Address queue = xfs.read(xfs.read(log, "xlog", "l_cilp"), "xfs_cil", "xc_push_wq");
      for (const lf_task_view& task : table_.tasks) {
        const Address own = structs_.read(table_.worker_of(task), "worker", "current_pwq");
        if (own != 0 && structs_.read(own, "pool_workqueue", "wq") == queue)
          wait.holders.push_back(task.task);
      }
    }
    return wait;
  }

 private:
  static Address log_of(const Sleeper& sleeper, const StructReader& xfs) {
    const auto is_log = [&](Address log) {
      return log != 0 && xfs.read(xfs.read(log, "xlog", "l_mp"), "xfs_mount", "m_log") == log;
    };
    // Its system call may be on a file system above this one.
    const Address own = xfs.read(xfs.read(sleeper.view.stack.objects.super_block, "super_block", "s_fs_info"),
                                 "xfs_mount", "m_log");
    if (is_log(own) && !sleeper.activity.cause_object.empty()) return own;
    for (const Address word : sleeper.words) {
      for (const Address log : {word, xfs.read(word, "xfs_mount", "m_log")}) {
        if (is_log(log)) return log;
      }
    }
    return 0;
  }
};

}  // namespace

const WaitKind xfs_log_kind{
    {"waits for the log of XFS",
     worker_members +
         "worker.current_pwq pool_workqueue.wq super_block.s_fs_info xfs_mount.m_log xfs_mount.m_super "
         "xlog.l_mp xlog.l_ailp xlog.l_cilp xfs_ail.ail_task xfs_cil.xc_push_wq",
     "xfs", "xlog"},
    make_finder<XfsLogFinder>};

}  // namespace lockfilter::stalls::snapshot
