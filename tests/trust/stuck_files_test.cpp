// A file system or a reader stops answering, and stays so until the command has ended.
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/file.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/hanging_fuse.hpp"
#include "tests/support/stalls.hpp"
#include "tests/trust/scene.hpp"

namespace lockfilter::test {
namespace {

const std::string writing = "lock_held(mmap_lock):W";

/// A process that runs from a mount that can hang.
class GuestFuse : public testing::Test {
 protected:
  GuestFuse() { await_name(*program, "program"); }
  ~GuestFuse() override {
    fuse.reset();  // First, since the program may be waiting for it.
  }

  void await_work() const {
    const std::uint64_t before = switches_of(program->pid(), "nonvoluntary");
    ASSERT_TRUE(eventually([&] { return switches_of(program->pid(), "nonvoluntary") > before; }));
  }

  const Scratch scratch;
  const std::string path = scratch.path("data");
  std::optional<HangingFuse> fuse{workload_path};
  std::optional<Process> program{Words{fuse->file(), "protect", "1000000000", "0"}};
};

TEST_F(GuestFuse, ARecordingComesOnTimeWithAWarningAboutTheFile) {
  await_work();
  fuse->hang();
  const Outcome outcome =
      run_to_end(piped({"record", writing, "-a", "-g", "-F", "200", "--duration", "500ms", "-o", path}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, Says("could not be read in time: " + fuse->file()));
  EXPECT_THAT(run_to_end(piped({"report", "-i", path})).out, Says("program[", "change_protection"));
}

TEST_F(GuestFuse, AFileCanHangWhileItIsOpenAndWhenItIsReported) {
  await_work();
  Process record(Words{lockfilter_path, "record", writing, "-p", std::to_string(program->pid()), "-g", "-N",
                       "-F", "200", "-o", path});
  ASSERT_TRUE(record.await_err("lockfilter: recording")) << record.err();
  fuse->hang();
  ASSERT_TRUE(eventually([&] { return read_file(path).find("change_protection") != std::string::npos; }));
  record.signal(SIGTERM);
  EXPECT_EQ(outcome_of(record).status, 0);

  const Outcome report = run_to_end(piped({"report", "-i", path}));
  EXPECT_EQ(report.status, 0) << report;
  EXPECT_THAT(report.out, Says("change_protection"));
  EXPECT_THAT(report.err, Says(fuse->file() + " could not be read in time"));
}

class GuestFreeze : public testing::Test {
 protected:
  GuestFreeze() {
    load_module("loop");
    const Outcome mounted = run_script(scratch.path(),
                                       "mkdir frozen && truncate -s 8M disk && mkfs.ext4 -q disk && "
                                       "mount -o loop,noinit_itable,no_prefetch_block_bitmaps disk frozen");
    if (mounted.status != 0) throw std::runtime_error(mounted.err);
    mount = open_for_reading(folder);
  }
  ~GuestFreeze() override {
    ::ioctl(mount.get(), FITHAW, 0);
    run({"umount", "--lazy", folder});
  }

  void freeze() const { ASSERT_EQ(::ioctl(mount.get(), FIFREEZE, 0), 0); }

  const Scratch scratch;
  const std::string folder = scratch.path("frozen");
  Fd mount;
};

TEST_F(GuestFreeze, BlamePrintsItsFindingsAndThenCannotSaveThem) {
  const Stall stall({"stuck"});
  freeze();
  const Outcome outcome =
      run_to_end(piped({"blame", "-p", stall.victim(), "--duration", "300ms", "-o", folder + "/data"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, Says("sleeper["));
  EXPECT_THAT(outcome.err, Says("error: cannot create " + folder + "/data", "does not answer"));
}

TEST_F(GuestFreeze, RecordDoesWithoutTheBuildIdCache) {
  freeze();
  const Outcome outcome = run_script(
      scratch.path(), "HOME=$2 $0 record '" + writing + "' -g -F 200 -- $1 protect 20 0 | cat; $0 report",
      {workload_path, folder});
  EXPECT_THAT(outcome.err, Says("is not in the build-ID cache: it could not be copied in time"));
  EXPECT_THAT(outcome.out, Says("change_protection")) << outcome;
}

TEST_F(GuestFreeze, ACommandEndsThoughAllOfItsOutputIsStuck) {
  Process record(Words{"sh", "-c", "exec $0 record 'pid > 0' -a -F 200 -o $1/data >$1/log 2>&1",
                       lockfilter_path, folder});
  ASSERT_TRUE(eventually(
      [&] { return try_read_file(folder + "/log").value_or("").find("recording") != std::string::npos; }));
  freeze();
  record.signal(SIGTERM);
  EXPECT_EQ(outcome_of(record).status, 1);
}

TEST(NativeStuckOutput, RecordEndsThoughItsReaderHasStopped) {
  const Scratch scratch;
  const std::string script =
      "mkfifo pipe; exec 3<>pipe; exec $0 record 'pid > 0' -g -N -o - $2 -- $1 protect 1000000000 0 >pipe";
  const Outcome timed = run_script(scratch.path(), script, {workload_path, "--duration=1s"});
  EXPECT_EQ(timed.status, 125);
  EXPECT_THAT(timed.err, Says("gave up waiting for the reader of its output"));

  Process record(Words{"env", "-C", scratch.path(), "bash", "-c", script, lockfilter_path, workload_path});
  ASSERT_TRUE(record.await_err("waiting for the reader of its output")) << record.err();
  record.signal(SIGTERM);
  EXPECT_EQ(outcome_of(record).status, 125);
}

TEST(NativeStuckOutput, FindingsWaitForASlowReader) {
  const Scratch scratch;
  const Stall stall({"stuck", "200", "200"});
  // Longer than any stuck command is given, as with a pager.
  const Outcome outcome = run_script(scratch.path(),
                                     "$0 blame -p $1 --duration 100ms --format json --top 0 | { read -rn 1 "
                                     "first; sleep 7; echo $first; cat; } | jq .lock_count",
                                     {stall.victim()});
  EXPECT_GE(parse_unsigned(trim(outcome.out)), 200) << outcome;
}

TEST(NativeStuckOutput, BlamePrintsItsFindingsAndThenTheFullDisk) {
  const Stall stall({"stuck"});
  const Outcome outcome =
      run_lockfilter({"blame", "-p", stall.victim(), "--duration", "100ms", "-o", "/dev/full"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, Says("sleeper["));
  EXPECT_THAT(outcome.err, Says("cannot write /dev/full: No space left"));
}

}  // namespace
}  // namespace lockfilter::test
