// Watch stays on, and goes on catching stalls, whatever else is wrong with the machine.
#include <fcntl.h>
#include <sys/mount.h>

#include "tests/held/truth.hpp"
#include "tests/support/disk.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

const std::map<std::string, Json> holders_stall{{"/root/comm", "holder"}, {"/ongoing", false}};

TEST(GuestSurvival, AFullDisk) {
  const Scratch scratch, small;
  ASSERT_EQ(::mount("none", small.path().c_str(), "tmpfs", 0, "size=256k"), 0);
  const AtEnd unmount{[&] { ::umount2(small.path().c_str(), MNT_DETACH); }};
  const Cued cued({"mutex", "2000"});
  const Watch watch(small.path("dir"), {"-p", cued.id(), "--metrics", scratch.path("m.prom")});
  run({"cp", "/dev/zero", small.path("filler")});
  cued.stall();
  ASSERT_TRUE(watch.await_err("No space left"));
  EXPECT_TRUE(
      eventually([&] { return metric_in(scratch.path("m.prom"), "lockfilter_write_errors_total") > 0; }));
  EXPECT_THAT(incidents_in(small.path("dir")), testing::IsEmpty());
  ::unlink(small.path("filler").c_str());
  await_incident(small.path("dir"), holders_stall);
}

TEST(GuestSurvival, AFrozenDiskWhichItAlsoReports) {
  const Disk disk("ext4");
  const Cued cued({"mutex", "2000"});
  const Watch watch(disk.path("dir"), {"--metrics", disk.path("m.prom")});
  {
    must_run({"fsfreeze", "--freeze", disk.path()});
    Callers callers([&] { run({"fsfreeze", "--unfreeze", disk.path()}); });
    callers.add("writer", [&] { return ::creat(disk.path("file").c_str(), 0600); });
    ASSERT_TRUE(watch.await_err(formatted("the file system at {} is frozen", disk.path())));
    cued.stall();
    ASSERT_TRUE(watch.await_err("holder holds"));
  }
  await_incident(disk.path("dir"), holders_stall);
  EXPECT_EQ(await_incident(disk.path("dir"), {{"/cause", "frozen"}, {"/ongoing", false}}).at("victim_count"),
            1);
}

TEST(GuestSurvival, CpusThatGoAndComeWhileItSleepsAndWhileItIsAwake) {
  const Scratch scratch;
  const std::string online = "/sys/devices/system/cpu/cpu1/online";
  const Cued cued({"mutex", "3000"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id()});
  write_setting(online, "0");
  cued.signal(SIGUSR1);
  ASSERT_TRUE(eventually([&] { return watch.count_of("perf_event") > 0; }));
  for (const char* setting : {"1", "0", "1"}) write_setting(online, setting);
  EXPECT_GT(await_incident(scratch.path("dir"), holders_stall).at("locks").at(0).at("samples"), 0);
  EXPECT_THAT(warnings_in(watch.err()), testing::IsEmpty());
}

TEST(GuestSurvival, MemoryPressure) {
  const Scratch scratch;
  const Cued cued({"mutex", "2000"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id()});
  const std::string code_before = status_value(watch.folder_in_proc(), "RssFile").value_or("");
  // It asks for more than there is, so all that can be paged out is.
  const std::string reclaim = "echo 2G >/sys/fs/cgroup/memory.reclaim";
  ASSERT_NE(run({"sh", "-c", reclaim}).status, 0);
  EXPECT_GE(std::stol(status_value(watch.folder_in_proc(), "RssFile").value_or("")), std::stol(code_before));
  const Process pressure(Words{"sh", "-c", formatted("while :; do {}; done 2>/dev/null", reclaim)});
  cued.stall();
  await_incident(scratch.path("dir"), holders_stall);
}

using GuestStuckLock = testing::TestWithParam<std::pair<const char*, const char*>>;

// Attaching takes the first two, and starting a thread the last.
TEST_P(GuestStuckLock, IsReportedAndNeverJoined) {
  const auto [name, kind] = GetParam();
  const Scratch scratch;
  Actor holder, waiter;
  act(formatted("at={}", hex(module_symbol(name))));
  Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  const std::map<std::string, Json> wanted{{"/class", name}, {"/locks/0/victims/0/tid", waiter.tid()}};
  {
    holder.act(formatted("chosen.{}", kind));
    waiter.block_on(formatted("chosen.{} chosen.end_{}", kind, kind));
    const AtEnd let_go{[&, word = kind] {
      holder.act(formatted("chosen.end_{}", word));
      waiter.finish();
    }};
    const Json::number_unsigned_t first = await_incident(scratch.path("dir"), wanted).at("duration_ns");
    EXPECT_TRUE(
        eventually([&] { return await_incident(scratch.path("dir"), wanted).at("duration_ns") > first; }));
  }
  await_incident(scratch.path("dir"), {{"/class", name}, {"/ongoing", false}});
  EXPECT_EQ(watch.stop().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Guest, GuestStuckLock,
                         testing::Values(std::pair("cpu_hotplug_lock", "percpu"),
                                         std::pair("tracepoints_mutex", "mutex"),
                                         std::pair("cgroup_threadgroup_rwsem", "percpu")),
                         [](const auto& each) { return each.param.first; });

}  // namespace
}  // namespace lockfilter::test
