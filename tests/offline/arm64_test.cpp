// What either processor reads of the other's files.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include "arch/syscalls.hpp"
#include "lockfilter/lockfilter.hpp"

namespace lockfilter::test {
namespace {

using testing::Pair;

const Kernel& arm64_kernel() {
  static const Kernel kernel =
      Kernel::from_files({.vmlinux = LOCKFILTER_BINARY_DIR "/tests/offline/tiny_arm64_vmlinux"});
  return kernel;
}

TEST(Arm64Vmlinux, HasLocksBehindPagesAnchorsAndInlinedCode) {
  std::map<std::string, LockKind> kinds;
  for (const Lock& lock : arm64_kernel().locks().locks) {
    if (lock.evidence == "call-site") kinds[lock.name] = lock.kind.value();
  }
  EXPECT_THAT(kinds, testing::ElementsAre(
                         Pair("anchored", LockKind::mutex), Pair("inlined_rwlock", LockKind::rwlock),
                         Pair("inlined_spinlock", LockKind::spinlock), Pair("only_tried", LockKind::spinlock),
                         Pair("only_tried_with_lse", LockKind::spinlock), Pair("pair", LockKind::mutex),
                         Pair("pair+32", LockKind::mutex), Pair("plain", LockKind::rwsem)));
}

TEST(Arm64Vmlinux, OneLockIsFoundWithoutListingAll) {
  EXPECT_EQ(compile("lock_held(anchored)", arm64_kernel()).locks().at(0).kind, LockKind::mutex);
  EXPECT_THROW(compile("lock_held(overwritten)", arm64_kernel()), Error);
}

TEST(SyscallNames, AreKnownForBothProcessors) {
  EXPECT_EQ(arch::syscall_names().at(SYS_futex), "futex");
  EXPECT_EQ(arch::syscall_names().at(SYS_epoll_pwait2), "epoll_pwait2");
  EXPECT_EQ(arch::syscall_names(false).at(9), "mmap");
  EXPECT_EQ(arch::syscall_names(false, true).at(192), "mmap2");
  EXPECT_EQ(arch::syscall_names(true).at(222), "mmap");
  EXPECT_EQ(arch::syscall_names(true).at(462), "mseal");
}

}  // namespace
}  // namespace lockfilter::test
