#include "profile/report/causes.hpp"

#include <algorithm>
#include <optional>
#include <vector>

namespace lockfilter::report {
namespace {

/// How the names of the functions that mean a cause start.
struct Sign {
  Cause cause;
  std::vector<std::string_view> prefixes;

  bool is_shown_by(std::string_view function) const {
    return std::ranges::any_of(prefixes,
                               [&](std::string_view prefix) { return function.starts_with(prefix); });
  }
};
using Signs = std::vector<Sign>;

// clang-format off
/// Anywhere on the stack, whether the task runs or sleeps. The first row wins.
const Signs work_on_memory{
  {Cause::cgroup_reclaim, {"try_to_free_mem_cgroup_pages", "mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high"}},
  {Cause::reclaim,        {"try_to_free_pages", "balance_pgdat", "__node_reclaim", "throttle_direct_reclaim"}},
  {Cause::compaction,     {"try_to_compact_pages", "compact_zone"}},
};

/// Where a task sleeps for a lock.
const Signs lock_waits{
  {Cause::frozen, {"mnt_want_write", "sb_start_", "__sb_start_write", "file_start_write"}},
  {Cause::lock,   {"__mutex_lock", "mutex_lock", "rwsem_down_", "down_read", "down_write", "__down", "percpu_rwsem_wait",
                   "rt_mutex_slowlock", "rt_spin_lock", "rwbase_", "__lock_sock", "flock_lock_inode_wait", "fcntl_setlk"}},
};

/// Anywhere on the stack of a sleeper, since each waits by way of others, such as a work item or a page.
const Signs outer_waits{
  {Cause::dirty_throttle, {"balance_dirty_pages"}},
  {Cause::io_limit,       {"ioc_rqos_throttle", "blkcg_iolatency_throttle", "__blkcg_iolatency_throttle", "blkcg_maybe_throttle_"}},
  {Cause::journal,        {"jbd2_log_wait_commit", "jbd2_complete_transaction", "wait_transaction_", "add_transaction_credits",
                           "__jbd2_log_wait_for_space", "jbd2_journal_lock_updates", "jbd2_journal_wait_updates",
                           "do_get_write_access", "xfs_log_force", "xlog_force", "xlog_cil_force", "xlog_grant_head_wait",
                           "xlog_wait_on_iclog", "xlog_state_get_iclog_space", "wait_current_trans", "wait_for_commit", "wait_log_commit"}},
  {Cause::other,          {"fuse_dev_", "io_cqring_wait"}},  // Idle, though the next rows would take them.
  {Cause::fuse,           {"fuse_", "__fuse_", "request_wait_answer"}},
  {Cause::network,        {"rpc_", "__rpc_", "nfs_", "nfs4_", "cifs_", "ceph_", "p9_client_"}},
  {Cause::peer,           {"unix_stream_", "unix_dgram_", "__unix_dgram_", "unix_seqpacket_", "unix_wait_for_peer", "unix_accept",
                           "netlink_attachskb"}},
};

/// Near the top of a sleeper's stack. The innermost frame wins.
const Signs inner_waits{
  {Cause::disk,    {"io_schedule", "submit_bio_wait", "blk_", "blkdev_", "__bio_queue_enter", "rq_qos_wait", "__wait_on_buffer",
                    "__iomap_dio_rw", "inode_dio_wait", "xfs_buf_iowait", "wb_wait_for_completion", "btrfs_start_ordered_extent",
                    "xfs_buf_read", "_xfs_buf_read", "__xfs_buf_submit", "xfs_bwrite", "xfs_buf_delwri_submit",
                    "btrfs_wait_ordered_"}},
  {Cause::journal, {"__reserve_bytes", "reserve_bytes", "handle_reserve_ticket", "wait_reserve_ticket"}},
  {Cause::rcu,     {"synchronize_rcu", "synchronize_srcu", "__synchronize_srcu", "synchronize_net", "rcu_barrier",
                    "__wait_rcu_gp", "rcu_sync_enter", "exp_funnel_lock"}},
  {Cause::work,    {"flush_work", "__flush_work", "__cancel_work", "cancel_work_sync", "kthread_flush_work"}},
  {Cause::child,   {"do_wait", "wait_for_vfork_done", "kernel_clone", "call_usermodehelper_exec", "zap_pid_ns_processes"}},
  {Cause::timer,   {"msleep", "usleep_range", "do_nanosleep", "hrtimer_nanosleep"}},
  {Cause::pipe,    {"pipe_", "anon_pipe_", "wait_for_partner", "ipipe_prep", "opipe_prep", "wait_for_space"}},
  {Cause::network, {"sk_wait_data", "sk_stream_wait_", "__skb_wait_for_more_packets", "sock_alloc_send_pskb", "inet_csk_accept",
                    "__inet_stream_connect"}},
};
// clang-format on

std::optional<Cause> anywhere(const Signs& signs, Calls kernel) {
  for (const Sign& sign : signs) {
    if (std::ranges::any_of(kernel, [&](std::string_view function) { return sign.is_shown_by(function); }))
      return sign.cause;
  }
  return std::nullopt;
}

Calls top_of(Calls kernel) {
  constexpr std::size_t few = 3;
  const std::size_t in_scheduler = std::ranges::find_if_not(kernel, is_scheduler) - kernel.begin();
  return kernel.first(std::min(in_scheduler + few, kernel.size()));
}

Cause cause_of_sleep(const lf_activity& activity, Calls kernel) {
  if (const auto cause = anywhere(outer_waits, kernel)) return *cause;
  if (is_in_page_fault(kernel)) return Cause::page_fault;
  // A commit of btrfs waits there for the tasks that have a handle. All else that it waits for has a
  // function.
  const auto innermost = std::ranges::find_if_not(kernel, is_scheduler);
  if (innermost != kernel.end() && whole_function(*innermost) == "btrfs_commit_transaction")
    return Cause::journal;
  for (const std::string_view& function : top_of(kernel)) {
    if (const auto cause = anywhere(inner_waits, {&function, 1})) return *cause;
  }
  return (activity.flags & LF_IN_IOWAIT) != 0 ? Cause::disk : Cause::other;
}

}  // namespace

bool is_in_page_fault(Calls kernel) {
  return std::ranges::any_of(kernel, [](std::string_view function) {
    return function.ends_with("handle_mm_fault") || function.ends_with("exc_page_fault") ||
           function == "do_mem_abort";
  });
}

Cause cause_of(perfdata::State state, const lf_activity& activity, Calls kernel) {
  using perfdata::State;
  if (state == State::throttled) return Cause::cpu_quota;
  if (state == State::preempted) return Cause::no_cpu;
  if (const auto cause = state == State::sleeping ? anywhere(lock_waits, top_of(kernel)) : std::nullopt)
    return *cause;

  if ((activity.flags & LF_IN_CGROUP_RECLAIM) != 0) return Cause::cgroup_reclaim;
  if ((activity.flags & LF_IN_GLOBAL_RECLAIM) != 0) return Cause::reclaim;
  if ((activity.flags & LF_IN_COMPACTION) != 0) return Cause::compaction;
  if (const auto cause = anywhere(work_on_memory, kernel)) return *cause;
  if (state == State::sleeping) return cause_of_sleep(activity, kernel);
  return is_in_page_fault(kernel) ? Cause::page_fault : Cause::cpu;
}

}  // namespace lockfilter::report
