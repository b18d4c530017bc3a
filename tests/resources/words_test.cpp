// The answer is in the operator's words: which commit, which file, which mount and which namespace.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/held/truth.hpp"
#include "tests/resources/scene.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

TEST(GuestJournals, ABtrfsSnapshotCommitsWhileAnApplicationCreatesFiles) {
  const Scratch scratch;
  // So the commit waits for the disk while no other task may start a transaction.
  const Disk disk("btrfs", 0, "flushoncommit");
  must_run({"sh", "-ec",
            "cd $0; mkdir app snapshots; btrfs -q subvolume create data; sync; head -c 1M /dev/zero >dirty",
            disk.path()});
  const Process app(looping("app", [path = disk.path("app/file")] {
    ::close(::open(path.c_str(), O_CREAT | O_WRONLY, 0600));
    ::unlink(path.c_str());
    ::usleep(20'000);
  }));
  Watch watch(scratch.path("dir"), {"-p", std::to_string(app.pid())});
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  callers.add("btrfs", [&] {
    return ::execlp("btrfs", "btrfs", "subvolume", "snapshot", disk.path("data").c_str(),
                    disk.path("snapshots/1").c_str(), nullptr);
  });
  await_incident(scratch.path("dir"),
                 {{"/class", "journal"}, {"/chains/0/links/1/detail", "BTRFS_IOC_SNAP_CREATE_V2"}});
  std::cout << watch.stop().err;
  EXPECT_EQ(incidents_in(scratch.path("dir")).size(), 1);

  const Blame blame = blame_of(app, "500ms");
  EXPECT_THAT(
      text_of(blame),
      Says(formatted("cause: btrfs commits the journal of {} in BTRFS_IOC_SNAP_CREATE_V2, and waits for ",
                     disk.device())));
  ASSERT_EQ(blame.json.at("chains").size(), 1) << blame.json;
  const Json& chain = blame.json.at("chains").at(0);
  EXPECT_EQ(waits_for(chain).at("description"), "the journal of " + disk.device());
  EXPECT_EQ(chain.at("links").at(1).at("detail"), "BTRFS_IOC_SNAP_CREATE_V2");
}

TEST(GuestJournals, XfsWaitsForItsLogAndThenForTheDisk) {
  const Disk disk("xfs", 0, "logbufs=2");
  const Fd file{::open(disk.path("state").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600)};
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  // Once all of the log's buffers are on their way, the worker that fills them waits for one.
  for (int i = 0; i < 5; ++i) {
    ::futimens(file.get(), nullptr);
    callers.add("syncer", [&] { return ::syncfs(file.get()); });
  }
  const Why why;
  const auto longest =
      std::ranges::max_element(why.chains, {}, [](const Json& chain) { return chain.at("links").size(); });
  ASSERT_NE(longest, why.chains.end());
  EXPECT_EQ(waits_for(*longest).at("role"), "commits the journal of " + disk.device()) << *longest;
  EXPECT_EQ(longest->at("links").back().at("operation"), "xlog_cil_push_work");
  EXPECT_THAT(
      stalls::text_of(
          stalls::from_json(Json{{"version", 1}, {"chains", why.chains}, {"warnings", Json::array()}}.dump()),
          {}),
      Says(formatted("and waits for the disk {} to take the journal", disk.device())));
}

class GuestOverlay : public testing::Test {
 protected:
  void SetUp() override {
    load_module("overlay");
    must_run({"sh", "-ec",
              R"(cd $0; mkdir lower upper work; dd if=/dev/zero of=lower/big bs=1M count=4 conv=fsync
                              dd if=lower/big iflag=nocache count=0
                              mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work $1)",
              disk.path(), merged.path()});
  }
  void TearDown() override { run({"umount", merged.path()}); }

  const Disk disk{"ext4"};
  const Scratch merged;
};

TEST_F(GuestOverlay, CopiesABigFileUp) {
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  const auto append = [&] { return ::open(merged.path("big").c_str(), O_WRONLY | O_APPEND); };
  callers.add("copier", append);
  const Caller& victim = callers.add("victim", append);
  const std::string cause =
      formatted("cause: copier copies up {}, and waits for the disk {}", merged.path("big"), disk.device());
  EXPECT_THAT(text_from({"why", "-p", std::to_string(victim.pid())}), Says(cause));
  EXPECT_THAT(text_of(blame_of(victim, "500ms")), Says("ovl_inode::lock of " + merged.path("big"), cause));
}

TEST_F(GuestOverlay, ItsUnmountSyncsTheFileSystemBelow) {
  must_run({"dd", "if=/dev/zero", "of=" + disk.path("dirty"), "bs=1M", "count=4"});
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  callers.add("unmounter", [&] { return ::umount(merged.path().c_str()); });
  const Caller& victim = callers.add(
      "victim", [&] { return ::mount("", disk.path().c_str(), "", MS_REMOUNT | MS_NOATIME, ""); });
  const std::string cause = "cause: (probably, )?unmounter (probably )?syncs " + disk.path();
  EXPECT_THAT(text_from({"why", "-p", std::to_string(victim.pid())}), ContainsRegex(cause));
  EXPECT_THAT(text_of(blame_of(victim, "500ms")), ContainsRegex(cause));
}

TEST(GuestWords, AReflinkNamesItsFile) {
  const Disk disk("xfs");
  const std::string path = disk.path("image");
  must_run({"dd", "if=/dev/zero", "of=" + path, "bs=1M", "count=1"});
  const Fd source{::open(path.c_str(), O_RDWR | O_CLOEXEC)},
      copy{::open(disk.path("copy").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600)};
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  callers.add("cp", [&] { return ::ioctl(copy.get(), FICLONE, source.get()); });
  const Caller& victim = callers.add("victim", [&] { return ::pwrite(source.get(), "x", 1, 0); });
  EXPECT_THAT(text_from({"why", "-p", std::to_string(victim.pid())}), Says("cause: cp reflinks " + path));
}

TEST(GuestWords, ANetworkNamespaceIsTornDownUnderRtnl) {
  load_module("dummy");
  const std::string usual = must_run({"sh", "-c", "cat $0; echo 1 >$0", "/sys/kernel/rcu_normal"});
  const AtEnd restore{[&] { write_setting("/sys/kernel/rcu_normal", usual); }};
  const Stall stall({"rtnl"});
  std::string number;
  const Blame blame({"-p", stall.victim()}, [&](const Process&) {
    number = trim(
        must_run({"unshare", "--net", "sh", "-ec",
                  "ip link add name eth type dummy; ip link set dev eth up; readlink /proc/self/ns/net"}));
    ::sleep(2);
  });
  EXPECT_GT(blame.share_with({{"operation", "cleanup_net"}, {"detail", number}}), 0) << blame;
  EXPECT_THAT(text_of(blame), Says("cleanup_net " + number));
}

TEST(GuestWords, EachOfSeveralReadersHasItsShareOrTheLastIsMarked) {
  guest_kernel();
  Actor first, last, writer;
  const Blame blame({"-p", std::to_string(::getpid())}, [&](const Process&) {
    first.act("rwsem_a.read");
    last.act("rwsem_a.read");
    writer.block_on("rwsem_a.write rwsem_a.end_write");
    ::usleep(500'000);
    first.act("rwsem_a.end_read");
    last.act("rwsem_a.end_read");
    writer.finish();
  });
  const Json holders = lock_named(blame.json, "truth:rwsem_a").at("holders");
  if (std::filesystem::exists("/sys/kernel/tracing/events/lock/contended_release")) {
    EXPECT_THAT((std::set<int>{holders.at(0).at("tid"), holders.at(1).at("tid")}),
                testing::UnorderedElementsAre(first.tid(), last.tid()));
    EXPECT_TRUE(holders.at(0).at("last_of_readers").is_null());
    return;
  }
  EXPECT_EQ(holders.at(0).at("tid"), last.tid());
  EXPECT_EQ(holders.at(0).at("last_of_readers"), 2);
  EXPECT_THAT(text_of(blame), Says("(the last of 2 readers)"));
}

}  // namespace
}  // namespace lockfilter::test
