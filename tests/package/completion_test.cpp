// Presses Tab in real shells, with the .deb's scripts.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "tests/package/packages.hpp"

namespace lockfilter::test {
namespace {

using Case = std::pair<std::string, std::string>;

/// Each of `cases` is what is typed before a Tab, and the line that results.
void expect_completions(const std::string& shell, const std::vector<Case>& cases) {
  Words arguments{LOCKFILTER_SOURCE_DIR "/tests/package/press-tab", deb_prefix(), shell};
  std::string expected;
  for (const auto& [typed, completed] : cases) {
    arguments.push_back("lockfilter " + typed);
    expected += formatted("lockfilter {}\n", completed);
  }
  const Outcome outcome = script("touch stall.data; \"$@\"", arguments);
  EXPECT_EQ(outcome.out, expected) << outcome.err;
}

class NativeCompletion : public testing::TestWithParam<std::string> {};

TEST_P(NativeCompletion, CommandsOptionsFieldsAndLocks) {
  expect_completions(GetParam(),
                     {{"bla", "blame "},
                      {"record -g --dur", "record -g --duration "},
                      {"report --format ht", "report --format html "},
                      {"report --by lock,cg", "report --by lock,cgroup"},
                      {"report -i sta", "report -i stall.data "},
                      {"blame --lock taskl", "blame --lock tasklist_lock "},
                      {"record -a 'lock_bl", "record -a 'lock_blocking("},
                      {"record 'lock_held(rtnl_mu", "record 'lock_held(rtnl_mutex"},
                      {"run 'cpu == 0 && !lock_held( mmap_l", "run 'cpu == 0 && !lock_held( mmap_lock"},
                      {"run 'syscall == unlinka", "run 'syscall == unlinkat"},
                      {"run 'lock_held(kernfs_root:", "run 'lock_held(kernfs_root::"},
                      {"run 'lock_held(file::f_po", "run 'lock_held(file::f_pos_lock"},
                      {"run 'lock_held(inode(\"/\")->i_rw", "run 'lock_held(inode(\"/\")->i_rwsem"},
                      {"run 'context == so", "run 'context == softirq"},
                      {"blame -- dpkg-spl", "blame -- dpkg-split "}});
}
INSTANTIATE_TEST_SUITE_P(, NativeCompletion, testing::Values("bash", "zsh"));

TEST(GuestCompletion, HasEveryLockWithPrivilegeAndLikelyOnesWithout) {
  const std::string line = "lockfilter blame --lock pcpu_alloc_m";
  EXPECT_EQ(run_lockfilter({"__complete", line}).out, "words\npcpu_alloc_m\npcpu_alloc_mutex\n");
  EXPECT_EQ(run({"setpriv", "--reuid=65534", lockfilter_path, "__complete", line}).out,
            "words\npcpu_alloc_m\npcpu_alloc_mutex\n");
}

}  // namespace
}  // namespace lockfilter::test
