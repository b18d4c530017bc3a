// Locks that are named by their file or their type. The module says where they truly are.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/uio.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "filter/compile/internals.hpp"
#include "filter/compile/plan.hpp"
#include "tests/held/judge.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

/// Looks before, during and after a hold of the lock at `address`.
std::string holding(std::uint64_t address, const std::string& how) {
  return formatted("at={} look=0 chosen.{} look=1 chosen.end_{} look=2", hex(address), how, how);
}

class InObjects : public testing::Test {
 protected:
  Scratch scratch;
  std::string path = scratch.write("a \"b\"\\\n\xff", "");
  std::string inode = formatted("inode(\"{}{}", scratch.path(), R"(a \"b\"\\\x0a\xff"))");
  Fd file = open_for_reading(path), other = open_for_reading(scratch.write("other", "")),
     root = open_for_reading("/tmp");
  std::uint64_t rwsem = true_address("inode::i_rwsem", file.get()),
                others_rwsem = true_address("inode::i_rwsem", other.get());
};

TEST_F(InObjects, ANamedInodesWriterNeedsNoHook) {
  const std::string writer = formatted("lock_held({}->i_rwsem):W", inode),
                    mapping = formatted("lock_held({}->i_mapping->i_mmap_rwsem):W", inode),
                    renames = formatted("lock_held({}->i_sb->s_vfs_rename_mutex)", inode);
  EXPECT_FALSE(Internals::plan(compile(formatted("{} || {} || {}", writer, mapping, renames), guest_kernel()))
                   ->needs_hooks());
  Judge judge({writer, mapping, renames});

  EXPECT_EQ(judge.verdicts(writer, holding(rwsem, "rwsem")), "FTF");
  EXPECT_EQ(judge.verdicts(writer, holding(rwsem, "read")), "FFF");
  EXPECT_EQ(judge.verdicts(writer, holding(others_rwsem, "rwsem")), "FFF");
  EXPECT_EQ(
      judge.verdicts(mapping, holding(true_address("address_space::i_mmap_rwsem", file.get()), "rwsem")),
      "FTF");
  EXPECT_EQ(judge.verdicts(mapping, holding(rwsem, "rwsem")), "FFF");
  EXPECT_EQ(
      judge.verdicts(renames, holding(true_address("super_block::s_vfs_rename_mutex", root.get()), "mutex")),
      "FTF");

  // It stays that file's, whatever becomes of the name.
  file.reset();
  ASSERT_EQ(::rename(scratch.path("other").c_str(), path.c_str()), 0);
  EXPECT_EQ(judge.verdicts(writer, holding(rwsem, "rwsem")), "FTF");
  EXPECT_EQ(judge.verdicts(writer, holding(others_rwsem, "rwsem")), "FFF");
}

TEST_F(InObjects, AMemberIsThatOfAnySuchObjectAndOfNoOther) {
  const std::string inodes = "lock_held(inode::i_rwsem)", positions = "lock_held(file::f_pos_lock)",
                    reader = formatted("lock_held({}->i_rwsem):R", inode);
  Judge judge({inodes, positions, reader});

  for (const std::uint64_t address : {rwsem, others_rwsem}) {
    for (const char* how : {"rwsem", "read"})
      EXPECT_EQ(judge.verdicts(inodes, holding(address, how)), "FTF") << how;
  }
  EXPECT_EQ(
      judge.verdicts(inodes, holding(true_address("address_space::invalidate_lock", file.get()), "rwsem")),
      "FFF");
  EXPECT_EQ(judge.verdicts(inodes, holding(true_address("super_block::s_umount", root.get()), "read")),
            "FFF");
  EXPECT_EQ(judge.verdicts(inodes, "look=0 rwsem_a.write mmap.read look=1 mmap.end_read rwsem_a.end_write"),
            "FF");
  EXPECT_EQ(judge.verdicts(positions, holding(true_address("file::f_pos_lock", file.get()), "mutex")), "FTF");
  EXPECT_EQ(
      judge.verdicts(positions, "look=0 slab_mutex.take mutex_a.take look=1 mutex_a.drop slab_mutex.drop"),
      "FF");
  EXPECT_EQ(judge.verdicts(reader, holding(rwsem, "read")), "FTF");
  EXPECT_EQ(judge.verdicts(reader, holding(others_rwsem, "read")), "FFF");
}

TEST_F(InObjects, TypesThatOnlyTheirPlaceInMemoryTells) {
  const bool has_ptdesc =
      Internals::machine(guest_kernel())->kernel().types().find_struct("ptdesc").has_value();
  const std::string handlers = "lock_held(sighand_struct::siglock)",
                    tables = formatted("lock_held({}::ptl)", has_ptdesc ? "ptdesc" : "page");
  Judge judge({handlers, tables});
  const std::string siglock = "look=0 siglock.take look=1 siglock.drop slab_spin.take look=2 slab_spin.drop";
  EXPECT_EQ(judge.verdicts(handlers, siglock), "FTF");
  EXPECT_EQ(judge.verdicts(tables, siglock), "FFF");
  EXPECT_EQ(judge.verdicts(tables, holding(true_address("ptl", -1), "spin")), "FTF");
}

TEST_F(InObjects, AMemberBlocksWithNoHookOnAFunction) {
  const std::string blocking = "lock_blocking(inode::i_rwsem):W";
  Judge judge({blocking});
  for (const auto& [address, expected] :
       {std::pair(rwsem, "FTF"), {true_address("address_space::invalidate_lock", file.get()), "FFF"}}) {
    const auto scenario = [at = formatted("at={}", hex(address))] {
      Actor waiter;
      act(at + " chosen.rwsem look=0");
      waiter.block_on("chosen.read chosen.end_read");
      act("look=1 chosen.end_rwsem look=2");
      waiter.finish();
    };
    EXPECT_EQ(judge.verdicts(blocking, scenario), expected);
  }
}

TEST(Syscalls, TheFieldIsTheCallThatTheTaskIsIn) {
  Judge judge({"syscall == write", "syscall == writev", "syscall == none", "reclaim == none"});
  const auto both = [] {
    act("look=0");
    std::string script = "look=1";
    const iovec piece{script.data(), script.size()};
    ASSERT_GT(::writev(Fd{::open("/proc/truth", O_WRONLY | O_CLOEXEC)}.get(), &piece, 1), 0);
  };
  EXPECT_EQ(judge.verdicts("syscall == write", both), "TF");
  EXPECT_EQ(judge.verdicts("syscall == writev", both), "FT");
  EXPECT_EQ(judge.verdicts("syscall == none", both), "FF");
  EXPECT_EQ(judge.verdicts("reclaim == none", both), "TT");
}

}  // namespace
}  // namespace lockfilter::test
