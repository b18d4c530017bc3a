// What scripts and files of a released version rely on. The files here were made by that version, so never
// make them again: a new release adds its own.
#include <gmock/gmock.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/support/stalls.hpp"

namespace lockfilter::test {
namespace {

const std::string released_folder = LOCKFILTER_SOURCE_DIR "/tests/released/";

TEST(Released, EveryOptionAndJsonKeyIsStillThere) {
  const Outcome now = run({released_folder + "interface", lockfilter_path, stalls_path});
  ASSERT_EQ(now.status, 0) << now;
  const std::string released = read_file(released_folder + "740805d.txt");
  for (const std::string_view line : split(released, '\n'))
    EXPECT_NE(("\n" + now.out).find(formatted("\n{}\n", line)), std::string::npos) << line;
}

TEST(Released, ARecordingThatBlameSavedOpensWhole) {
  const Outcome outcome = run_lockfilter(
      {"report", "-i", released_folder + "blame.data", "--format", "folded", "--by", "lock,comm,state"});
  EXPECT_EQ(outcome.out,
            "0xffff897e40980d80 as mutex;sleeper;sleeping;entry_SYSCALL_64_after_hwframe;do_syscall_64;"
            "__se_sys_splice;do_splice;splice_to_socket;sock_sendmsg;__sock_sendmsg;unix_dgram_sendmsg;"
            "sock_alloc_send_pskb 796796670\n");
  EXPECT_EQ(outcome.err, "");
}

}  // namespace
}  // namespace lockfilter::test
