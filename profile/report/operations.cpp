#include "profile/report/operations.hpp"

#include <linux/btrfs.h>
#include <linux/dm-ioctl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/loop.h>
#include <linux/perf_event.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <map>

#include "arch/syscalls.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

constexpr std::array<std::string_view, 8> syscall_prefixes{
    "__arm64_sys_", "__arm64_compat_sys_", "__x64_sys_",         "__se_sys_",
    "__do_sys_",    "__ia32_sys_",         "__ia32_compat_sys_", "ksys_"};

/// The function that the innermost of `callers` has called.
std::string_view callee_of(Calls kernel, std::initializer_list<std::string_view> callers) {
  const auto caller = std::ranges::find_first_of(kernel, callers, {}, whole_function);
  if (caller == kernel.end() || caller == kernel.begin() || is_scheduler(caller[-1])) return {};
  return whole_function(caller[-1]);
}

/// A wrapper that ends in a jump leaves no frame, so this can miss.
std::string syscall_on(Calls kernel) {
  for (auto frame = kernel.rbegin(); frame != kernel.rend(); ++frame) {
    for (const std::string_view prefix : syscall_prefixes) {
      if (!frame->starts_with(prefix)) continue;
      std::string_view name = whole_function(frame->substr(prefix.size()));
      if (name.starts_with("new") && name != "newfstatat") name.remove_prefix(3);  // As in newuname.
      return std::string(name == "mmap_pgoff" ? "mmap" : name);
    }
  }
  return {};
}

std::string netlink_type_on(Calls kernel) {
  static const std::map<std::string_view, std::string_view> types{
      {"rtnl_newlink", "RTM_NEWLINK"},        {"rtnl_dellink", "RTM_DELLINK"},
      {"rtnl_setlink", "RTM_SETLINK"},        {"rtnl_getlink", "RTM_GETLINK"},
      {"rtnl_dump_ifinfo", "RTM_GETLINK"},    {"inet_rtm_newaddr", "RTM_NEWADDR"},
      {"inet6_rtm_newaddr", "RTM_NEWADDR"},   {"inet_rtm_deladdr", "RTM_DELADDR"},
      {"inet6_rtm_deladdr", "RTM_DELADDR"},   {"inet_dump_ifaddr", "RTM_GETADDR"},
      {"inet6_dump_ifaddr", "RTM_GETADDR"},   {"inet_rtm_newroute", "RTM_NEWROUTE"},
      {"inet6_rtm_newroute", "RTM_NEWROUTE"}, {"inet_rtm_delroute", "RTM_DELROUTE"},
      {"inet6_rtm_delroute", "RTM_DELROUTE"}, {"inet_dump_fib", "RTM_GETROUTE"},
      {"inet6_dump_fib", "RTM_GETROUTE"},     {"neigh_add", "RTM_NEWNEIGH"},
      {"neigh_delete", "RTM_DELNEIGH"},       {"neigh_dump_info", "RTM_GETNEIGH"},
      {"tc_modify_qdisc", "RTM_NEWQDISC"},    {"tc_dump_qdisc", "RTM_GETQDISC"},
      {"tc_new_tfilter", "RTM_NEWTFILTER"},   {"tc_del_tfilter", "RTM_DELTFILTER"}};
  // Some handlers call others, so the outermost counts.
  for (auto frame = kernel.rbegin(); frame != kernel.rend(); ++frame) {
    if (const auto type = types.find(whole_function(*frame)); type != types.end())
      return std::string(type->second);
  }
  return {};
}

std::string ioctl_name(std::uint32_t request) {
#define NAMED(request) \
  { request, #request }
  static const std::map<std::uint32_t, std::string_view> names{NAMED(SIOCGIFCONF),
                                                               NAMED(SIOCGIFFLAGS),
                                                               NAMED(SIOCSIFFLAGS),
                                                               NAMED(SIOCGIFADDR),
                                                               NAMED(SIOCSIFADDR),
                                                               NAMED(SIOCSIFMTU),
                                                               NAMED(SIOCSIFNAME),
                                                               NAMED(SIOCETHTOOL),
                                                               NAMED(SIOCBRADDIF),
                                                               NAMED(SIOCBRDELIF),
                                                               NAMED(FIONREAD),
                                                               NAMED(FIFREEZE),
                                                               NAMED(FITHAW),
                                                               NAMED(FITRIM),
                                                               NAMED(FICLONE),
                                                               NAMED(FICLONERANGE),
                                                               NAMED(FIDEDUPERANGE),
                                                               NAMED(FS_IOC_SETFLAGS),
                                                               NAMED(BLKRRPART),
                                                               NAMED(BLKFLSBUF),
                                                               NAMED(BLKDISCARD),
                                                               NAMED(BLKZEROOUT),
                                                               NAMED(LOOP_SET_FD),
                                                               NAMED(LOOP_CLR_FD),
                                                               NAMED(LOOP_CONFIGURE),
                                                               NAMED(FS_IOC_FIEMAP),
                                                               NAMED(FS_IOC_FSSETXATTR),
                                                               NAMED(BLKSECDISCARD),
                                                               NAMED(BTRFS_IOC_SNAP_CREATE),
                                                               NAMED(BTRFS_IOC_SNAP_CREATE_V2),
                                                               NAMED(BTRFS_IOC_SNAP_DESTROY),
                                                               NAMED(BTRFS_IOC_SNAP_DESTROY_V2),
                                                               NAMED(BTRFS_IOC_SUBVOL_CREATE),
                                                               NAMED(BTRFS_IOC_SUBVOL_CREATE_V2),
                                                               NAMED(BTRFS_IOC_SYNC),
                                                               NAMED(BTRFS_IOC_WAIT_SYNC),
                                                               NAMED(BTRFS_IOC_DEFRAG_RANGE),
                                                               NAMED(BTRFS_IOC_BALANCE_V2),
                                                               NAMED(BTRFS_IOC_SCRUB),
                                                               NAMED(BTRFS_IOC_RESIZE),
                                                               NAMED(BTRFS_IOC_SEND),
                                                               NAMED(BTRFS_IOC_QUOTA_CTL),
                                                               NAMED(BTRFS_IOC_QUOTA_RESCAN_WAIT),
                                                               NAMED(DM_DEV_CREATE),
                                                               NAMED(DM_DEV_REMOVE),
                                                               NAMED(DM_DEV_SUSPEND),
                                                               NAMED(DM_TABLE_LOAD),
                                                               NAMED(TUNSETIFF),
                                                               NAMED(SIOCBRADDBR),
                                                               NAMED(SIOCBRDELBR),
                                                               NAMED(SIOCSIFHWADDR),
                                                               NAMED(SIOCGIFINDEX),
                                                               NAMED(PERF_EVENT_IOC_ENABLE),
                                                               NAMED(PERF_EVENT_IOC_SET_BPF)};
#undef NAMED
  const auto name = names.find(request);
  return name != names.end() ? std::string(name->second) : hex(request);
}

}  // namespace

Operation operation_of(const lf_activity& activity, Calls kernel) {
  Operation operation{.detail = activity.ioctl != 0 ? ioctl_name(activity.ioctl) : netlink_type_on(kernel)};
  if ((activity.flags & LF_IN_SYSCALL) != 0) {
    const auto& names = arch::syscall_names((activity.flags & LF_IN_ARM64_SYSCALL) != 0,
                                            (activity.flags & LF_IN_32_BIT_SYSCALL) != 0);
    const auto name = names.find(activity.syscall);
    operation.name =
        name != names.end() ? std::string(name->second) : formatted("syscall {}", activity.syscall);
    return operation;
  }

  if ((activity.flags & LF_ACTIVITY_IS_KNOWN) == 0) operation.name = syscall_on(kernel);
  if (operation.name.empty()) {
    operation.name = callee_of(kernel, {"process_one_work", "process_scheduled_works", "kthread_worker_fn",
                                        "smpboot_thread_fn", "kthread"});
  }
  const bool has_faulted = (!kernel.empty() && kernel.back().ends_with("exc_page_fault")) ||
                           std::ranges::count(kernel, "el0_da") + std::ranges::count(kernel, "el0_ia") > 0;
  if (operation.name.empty() && has_faulted) operation.name = "fault";
  return operation;
}

bool works_on_descriptor(std::string_view syscall) {
  static const std::vector<std::string_view> calls = split(
      "read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 fsync fdatasync syncfs "
      "sync_file_range fallocate ftruncate getdents getdents64 ioctl fstat fstatfs fchmod fchown fsetxattr "
      "fgetxattr "
      "fadvise64 readahead lseek connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg",
      ' ');
  return std::ranges::count(calls, syscall) > 0;
}

bool is_scheduler(std::string_view function) {
  constexpr std::array prefixes{"__schedule",          "schedule",
                                "preempt_schedule",    "__cond_resched",
                                "irqentry_exit",       "raw_irqentry",
                                "asm_sysvec_",         "asm_common_interrupt",
                                "finish_task_switch",  "__wait_for_common",
                                "wait_for_completion", "__wait_rcu_gp",
                                "__switch_to",         "arm64_preempt_schedule",
                                "el1_interrupt",       "el1h_64_irq",
                                "el0_interrupt",       "el0t_64_irq",
                                "__el0_irq_handler"};
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return function.starts_with(prefix); });
}

Calls without_start_up(Calls calls, bool in_kernel) {
  const std::size_t most = in_kernel ? 6 : 4;
  constexpr std::array of_kernel{"entry_SYSCALL_64_after_hwframe",
                                 "entry_SYSCALL_64",
                                 "do_syscall_64",
                                 "x64_sys_call",
                                 "el0t_64_sync",
                                 "el0t_64_sync_handler",
                                 "el0_svc",
                                 "do_el0_svc",
                                 "el0_svc_common.constprop.0",
                                 "invoke_syscall",
                                 "ret_from_fork",
                                 "ret_from_fork_asm",
                                 "kthread",
                                 "worker_thread"};
  constexpr std::array of_user{"_start",
                               "__libc_start_main",
                               "__libc_start_main_impl",
                               "__libc_start_call_main",
                               "start_thread",
                               "thread_start",
                               "clone",
                               "clone3",
                               "__clone",
                               "__clone3"};

  std::size_t kept = calls.size();
  for (std::size_t depth = 1; depth <= most && depth < calls.size(); ++depth) {
    const std::string_view label = calls[calls.size() - depth], function = label.substr(0, label.find(" ("));
    // A stripped program's _start has no name, and without debug information neither have some of glibc's.
    const bool is_nameless_libc =
        !in_kernel && function.starts_with("libc.so.6+") && kept == calls.size() - depth + 1;
    if (is_nameless_libc ||
        (in_kernel ? std::ranges::count(of_kernel, function) : std::ranges::count(of_user, function)) > 0)
      kept = calls.size() - depth;
  }
  return calls.first(kept);
}

}  // namespace lockfilter::report
