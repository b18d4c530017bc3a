// Operations, causes and containers, from stacks and cgroups as kernels and runtimes give them.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.hpp"
#include "profile/report/causes.hpp"
#include "profile/report/containers.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::report {
namespace {

using perfdata::State;

constexpr std::uint16_t known = LF_ACTIVITY_IS_KNOWN, in_syscall = known | LF_IN_SYSCALL,
                        in_kernel_thread = known | LF_IN_KERNEL_THREAD;

TEST(Operations, AreTheSystemCallOrWhatAKernelThreadRuns) {
  const std::vector<std::tuple<lf_activity, std::string_view, std::string_view>> cases{
      {{in_syscall, 0}, "vfs_read ksys_read do_syscall_64", "read"},
      {{in_syscall | LF_IN_32_BIT_SYSCALL, 3}, "vfs_read", "read"},
      {{in_syscall, 9000}, "", "syscall 9000"},
      {{in_syscall, 462}, "", "mseal"},
      {{in_syscall, 1}, "handle_mm_fault asm_exc_page_fault vfs_write", "write"},
      {{in_syscall, 16, 0x8946}, "dev_ethtool", "ioctl SIOCETHTOOL"},
      {{in_syscall, 16, 0xc0de}, "", "ioctl 0xc0de"},
      {{in_syscall, 46}, "veth_newlink rtnl_newlink.cold rtnetlink_rcv_msg", "sendmsg RTM_NEWLINK"},
      {{known}, "handle_mm_fault exc_page_fault asm_exc_page_fault", "fault"},
      {{known}, "do_exit get_signal", ""},
      {{in_kernel_thread},
       "rcu_barrier cleanup_net process_one_work worker_thread kthread ret_from_fork",
       "cleanup_net"},
      {{in_kernel_thread}, "balance_pgdat kswapd kthread", "kswapd"},
      {{in_kernel_thread}, "schedule process_one_work worker_thread kthread", ""},
      {{}, "do_renameat2 __x64_sys_rename do_syscall_64", "rename"},
      {{}, "__do_sys_newuname do_syscall_64", "uname"},
      {{}, "vfs_read ksys_read do_syscall_64", "read"}};
  for (const auto& [activity, stack, expected] : cases)
    EXPECT_EQ(operation_of(activity, split(stack, ' ')).text(), expected) << stack;
}

TEST(Causes, FollowFromTheStateTheTasksWordsAndItsStack) {
  const std::vector<std::tuple<State, std::uint16_t, std::string_view, std::string_view>> cases{
      {State::running, 0, "copy_page", "cpu"},
      {State::running, 0, "blk_mq_submit_bio jbd2_log_wait_commit", "cpu"},
      {State::preempted, LF_IN_GLOBAL_RECLAIM, "shrink_node", "no-cpu"},
      {State::throttled, 0, "", "cpu-quota"},
      {State::running, LF_IN_GLOBAL_RECLAIM, "", "reclaim"},
      {State::sleeping, LF_IN_CGROUP_RECLAIM | LF_IN_IOWAIT, "submit_bio_wait handle_mm_fault",
       "cgroup-reclaim"},
      {State::sleeping, 0, "__mem_cgroup_handle_over_high", "cgroup-reclaim"},
      {State::running, LF_IN_COMPACTION, "migrate_pages handle_mm_fault", "compaction"},
      {State::sleeping, LF_IN_IOWAIT, "balance_dirty_pages generic_perform_write", "dirty-throttle"},
      {State::running, 0, "clear_page handle_mm_fault", "page-fault"},
      {State::sleeping, LF_IN_IOWAIT, "folio_wait_bit_common filemap_fault handle_mm_fault", "page-fault"},
      {State::sleeping, LF_IN_IOWAIT, "folio_wait_bit_common filemap_read", "disk"},
      {State::sleeping, 0, "__schedule schedule io_schedule folio_wait_bit_common", "disk"},
      {State::sleeping, 0, "jbd2_log_wait_commit ext4_sync_file", "journal"},
      {State::sleeping, 0, "__flush_workqueue xlog_cil_push_now xlog_cil_force_seq", "journal"},
      {State::sleeping, 0, "schedule percpu_rwsem_wait __percpu_down_read mnt_want_write", "frozen"},
      {State::sleeping, LF_IN_IOWAIT, "folio_wait_bit_common filemap_read fuse_file_read_iter", "fuse"},
      {State::sleeping, 0, "fuse_dev_do_read", "other"},
      {State::sleeping, LF_IN_IOWAIT, "io_cqring_wait", "other"},
      {State::sleeping, 0, "wait_woken sk_wait_data tcp_recvmsg", "network"},
      {State::sleeping, 0, "unix_stream_read_generic unix_stream_recvmsg sock_recvmsg", "peer"},
      {State::sleeping, 0, "ioc_rqos_throttle __rq_qos_throttle blk_mq_submit_bio", "io-limit"},
      {State::sleeping, 0, "wait_for_completion xfs_buf_iowait xfs_buf_read_map", "disk"},
      {State::sleeping, 0, "anon_pipe_read vfs_read", "pipe"},
      {State::sleeping, 0, "schedule wait_for_completion rcu_barrier netdev_run_todo", "rcu"},
      {State::sleeping, 0, "__flush_work __lru_add_drain_all", "work"},
      {State::sleeping, 0, "do_wait kernel_wait4", "child"},
      {State::sleeping, 0, "msleep blk_mq_timeout_work", "timer"},
      {State::sleeping, 0, "__schedule schedule_preempt_disabled __mutex_lock.constprop.0 pipe_read", "lock"},
      {State::sleeping, 0, "futex_wait do_futex", "other"},
      {State::sleeping, 0, "", "other"}};
  for (const auto& [state, flags, stack, expected] : cases)
    EXPECT_EQ(name_of(cause_of(state, {flags}, split(stack, ' '))), expected) << stack;
}

TEST(Containers, AreNamedFromTheirCgroups) {
  const std::string id(64, 'a'), uid = "0b1c2d3e-1111-2222-3333-444455556666",
                                 other = "ffffffff-1111-2222-3333-444455556666";
  const test::Scratch logs;
  std::filesystem::create_directory(logs.path("batch_nightly_" + uid));
  const PodNames pods = read_pod_names(logs.path());

  const std::vector<std::pair<std::string, std::string>> cases{
      {"/system.slice/docker-" + id + ".scope", "docker aaaaaaaaaaaa"},
      {"/docker/" + id + "/inner", "docker aaaaaaaaaaaa"},
      {"/machine.slice/libpod-" + id + ".scope/container", "podman aaaaaaaaaaaa"},
      {"/machine.slice/libpod-conmon-" + id + ".scope", ""},
      {"/kubepods.slice/kubepods-burstable.slice/"
       "kubepods-burstable-pod0b1c2d3e_1111_2222_3333_444455556666.slice/cri-containerd-" +
           id + ".scope",
       "pod batch/nightly"},
      {"/kubepods/besteffort/pod" + uid + "/" + id, "pod batch/nightly"},
      {"/kubepods/pod" + other + "/" + id, "pod " + other},
      {"/kubepods.slice", ""},
      {"/lxc.payload.web/system.slice", "lxc web"},
      {"/machine.slice/machine-build.scope", "machine build"},
      {"/system.slice/docker.service", ""},
      {"/a.b-c.slice/kubepods-.slice", ""},
      {"/", ""}};
  for (const auto& [cgroup, expected] : cases) EXPECT_EQ(container_of(cgroup, pods), expected) << cgroup;
  EXPECT_THAT(read_pod_names(logs.path("absent")), testing::IsEmpty());
}

}  // namespace
}  // namespace lockfilter::report
