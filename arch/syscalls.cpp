#include "arch/syscalls.hpp"

#include "arch/arm64/syscalls.hpp"
#include "arch/x86/syscalls.hpp"
#include "base/text.hpp"

namespace lockfilter::arch {
namespace {

/// Since Linux 5.1, a new system call has the same number everywhere.
constexpr std::string_view shared_syscalls = R"(
424 pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount fsopen fsconfig
fsmount fspick pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2
mount_setattr quotactl_fd landlock_create_ruleset landlock_add_rule landlock_restrict_self memfd_secret
process_mrelease futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack futex_wake
futex_wait futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal
setxattrat getxattrat listxattrat removexattrat open_tree_attr file_getattr file_setattr listns
rseq_slice_yield fchroot)";

/// A number in a list is that of the next name. The names that follow count on from there.
SyscallNames with_shared_ones(std::string_view own) {
  SyscallNames names;
  std::uint64_t number = 0;
  for (const std::string_view list : {own, shared_syscalls}) {
    for (const std::string_view line : split(list, '\n')) {
      for (const std::string_view word : split(line, ' ')) {
        const auto given = parse_unsigned(word);
        given ? void(number = *given) : void(names.emplace(number++, word));
      }
    }
  }
  return names;
}

}  // namespace

const SyscallNames& syscall_names(bool of_arm64, bool of_32_bit_task) {
  static const SyscallNames tables[2][2]{
      {with_shared_ones(x86::syscalls), with_shared_ones(x86::syscalls_of_32_bit_task)},
      {with_shared_ones(arm64::syscalls), with_shared_ones("")}};
  return tables[of_arm64][of_32_bit_task];
}

}  // namespace lockfilter::arch
