// Each kind of wait is caught, with its root.
#include <fcntl.h>

#include <future>

#include "tests/held/truth.hpp"
#include "tests/support/disk.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

using NativeKinds = testing::TestWithParam<std::pair<const char*, const char*>>;

// The times are long, so that a busy machine has time to run watch. tests/bench/watch.sh has the default's.
TEST_P(NativeKinds, AWaitOfOneAndAHalfTimesTheLimitIsCaught) {
  const auto [kind, lock_class] = GetParam();
  const Scratch scratch;
  const Cued cued({kind, "1500"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "1s"});
  const double length = cued.stall();
  const Json incident = await_incident(scratch.path("dir"), {{"/ongoing", false}});
  EXPECT_EQ(incident.at("class"), lock_class);
  EXPECT_EQ(incident.at("root").at("comm"), "holder") << incident;
  EXPECT_NEAR(incident.at("locks").at(0).at("longest_ns"), length, 0.2 * length);
}

INSTANTIATE_TEST_SUITE_P(Native, NativeKinds,
                         testing::Values(std::pair("mutex", "pipe_inode_info::mutex"),
                                         std::pair("futex", "futex"), std::pair("flock", "flock")),
                         [](const auto& each) { return each.param.first; });

TEST(NativeCrowd, AWaitOfTheLengthThatTheWarningGivesIsCaught) {
  const Scratch scratch;
  const Cued cued({"futex", "2100", "1", "0", "17000"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "1s"});
  ASSERT_TRUE(watch.await_err("only waits of over 2.00 s are sure to be seen")) << watch.err();
  const double length = cued.stall();
  const Json incident = await_incident(scratch.path("dir"), {{"/ongoing", false}});
  EXPECT_EQ(incident.at("root").at("comm"), "holder") << incident;
  EXPECT_NEAR(incident.at("locks").at(0).at("longest_ns"), length, 0.2 * length);
}

TEST(NativeSpinners, AWaiterThatSpinsBehindARunningHolderIsCaught) {
  const Scratch scratch;
  const Cued cued({"spin", "600"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "50ms"});
  ASSERT_TRUE(eventually([&] { return cued.stall() > 150e6; }));
  const Json incident = await_incident(
      scratch.path("dir"), {{"/class", "file::f_pos_lock"}, {"/root/comm", "holder"}, {"/ongoing", false}});
  EXPECT_THAT(incident.at("cause").get<std::string>(), testing::AnyOf("cpu", "no-cpu"));
}

// So it is while watch reads the symbols of a large program, on a machine that is short of CPUs.
TEST(NativeBacklog, StacksThatFillTheRingDoNotCrowdOutTheEndOfAWait) {
  const Scratch scratch;
  const Cued cued({"busy", "4000"});
  const Watch watch(scratch.path("dir"), {"-p", cued.id()});
  const pid_t worker = children_of(watch.pid()).at(0);
  std::future<double> length = std::async(std::launch::async, [&] { return cued.stall(); });
  ASSERT_TRUE(eventually([&] { return !watch.is_asleep(); }));
  await_incident(scratch.path("dir"), {{"/root/comm", "holder"}});
  ::kill(worker, SIGSTOP);
  length.wait();
  ::usleep(500'000);
  ::kill(worker, SIGCONT);

  const Json incident = await_incident(scratch.path("dir"), {{"/ongoing", false}});
  const Json& lock = incident.at("locks").at(0);
  const double length_ns = length.get();
  EXPECT_EQ(incident.at("losses").at("lost_wait_ns"), 0);
  EXPECT_NEAR(lock.at("longest_ns"), length_ns, 0.05 * length_ns);
  EXPECT_EQ(lock.at("holders").at(0).at("comm"), "holder") << lock;
  EXPECT_THAT(watch.err(), Says("watch did not get to scan for"));
}

TEST(GuestKinds, EachOfTheKernelsLocksThatSleep) {
  const Scratch scratch;
  guest_kernel();
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  const std::vector<std::array<std::string, 3>> cases{
      {"mutex_a.take", "mutex_a.drop", "mutex_a.interruptible mutex_a.drop"},
      {"rt_a.take", "rt_a.drop", "rt_a.take rt_a.drop"},
      {"rwsem_a.write", "rwsem_a.end_write", "rwsem_a.read rwsem_a.end_read"},
      {"rwsem_a.read", "rwsem_a.end_read", "rwsem_a.killable_write rwsem_a.end_write"},
      {"semaphore_a.take", "semaphore_a.drop", "semaphore_a.take semaphore_a.drop"},
      {"percpu_a.write", "percpu_a.end_write", "percpu_a.read percpu_a.end_read"}};
  for (const auto& [taking, letting_go, waiting] : cases) {
    SCOPED_TRACE(taking);
    Actor holder, waiter;
    holder.act(taking);
    waiter.block_on(waiting);
    EXPECT_NO_THROW(await_incident(scratch.path("dir"), {{"/locks/0/victims/0/tid", waiter.tid()}}))
        << watch.err();
    holder.act(letting_go);
    waiter.finish();
    await_incident(
        scratch.path("dir"),
        {{"/locks/0/victims/0/tid", waiter.tid()}, {"/root/tid", holder.tid()}, {"/ongoing", false}});
  }
}

TEST(GuestKinds, ADiskThatTakesNoRequestsInAWatchedCgroup) {
  const Scratch scratch;
  const Disk disk("ext4");
  must_run({"mkdir", "-p", "/sys/fs/cgroup/watched"});
  const Watch watch(scratch.path("dir"), {"-G", "/watched"});
  const auto reading = [&] {
    return ::execlp("dd", "dd", formatted("if=/dev/{}", disk.device()).c_str(), "of=/dev/null",
                    "iflag=direct", "count=1", nullptr);
  };
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  callers.add("dd", reading);
  const pid_t watched = callers
                            .add("dd",
                                 [&] {
                                   write_setting("/sys/fs/cgroup/watched/cgroup.procs", "0");
                                   return reading();
                                 })
                            .pid();
  const Json incident =
      await_incident(scratch.path("dir"), {{"/chains/0/links/0/tid", watched}, {"/cause", "disk"}});
  EXPECT_EQ(incident.at("cause_object"), disk.device());
  EXPECT_EQ(incident.at("victim_count"), 1);
}

}  // namespace
}  // namespace lockfilter::test
