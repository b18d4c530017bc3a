#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/vectors.hpp"
#include "examples/pin_to_cpu.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

TEST(NativeWatch, SleepsWithNoHooksBeforeAndAfterAStall) {
  const Scratch scratch;
  const Cued cued({"mutex", "1500"});
  Watch watch(scratch.path("new"), {"-p", cued.id()});
  EXPECT_TRUE(eventually([&] { return watch.is_asleep(); }));
  EXPECT_EQ(watch.count_of("socket"), 0);

  cued.signal(SIGUSR1);
  EXPECT_TRUE(eventually([&] { return !watch.is_asleep(); }));
  const Json incident = await_incident(scratch.path("new"), {{"/ongoing", false}});
  EXPECT_TRUE(eventually([&] { return watch.is_asleep(); }));

  utsname names{};
  ::uname(&names);
  EXPECT_EQ(incident.at("version"), 1);
  EXPECT_EQ(incident.at("host"), names.nodename);
  EXPECT_EQ(incident.at("kernel"), names.release);
  const double age = std::time(nullptr) - std::stod(must_run({"date", "+%s", "-d", incident.at("started")}));
  EXPECT_TRUE(age >= 1 && age < 120) << incident.at("started");
  EXPECT_THAT(names_in(incident.at("chains").at(0)), ElementsAre("victim", "holder"));
  EXPECT_EQ(incident.at("cause"), "peer");
  EXPECT_TRUE(passes_through(incident.at("locks").at(0).at("holders").at(0), "sock_alloc_send")) << incident;
  EXPECT_EQ(incident.at("timeline").at(0).at("states").at(0).at("state"), "waiting");
  EXPECT_EQ(incident.at("timeline").at(1).at("states").at(0).at("state"), "sleeping");

  const std::string name = incident.at("id").get<std::string>() + ".json";
  EXPECT_EQ(must_run({"find", scratch.path("new"), "-printf", "%m %P\n"}), formatted("700 \n600 {}\n", name));
  const Outcome outcome = watch.stop();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("\nlockfilter: [-0-9T:.]+Z 1 task [^\n]*: holder holds [^\n]*" +
                                         name + "\\)\n$"));
  EXPECT_EQ(split(outcome.err, '\n').size(), 2) << outcome;
}

TEST(NativeWatch, PassesOverShortWaitsIdleThreadsAndOtherProcesses) {
  const Scratch scratch;
  const Cued watched({"futex", "300", "3", "0", "50"}), other({"futex", "2500"});
  Watch watch(scratch.path("dir"),
              {"-p", watched.id(), "--over", "2s", "--share", "off", "--metrics", scratch.path("m.prom")});
  other.signal(SIGUSR1);
  watched.stall(3);
  ASSERT_TRUE(eventually([&] { return split(other.out(), '\n').size() == 2; }));
  watch.stop();
  EXPECT_THAT(incidents_in(scratch.path("dir")), testing::IsEmpty());
  EXPECT_GT(metric_in(scratch.path("m.prom"), "lockfilter_sweeps_total"), 1);
  EXPECT_EQ(metric_in(scratch.path("m.prom"), "lockfilter_wakeups_total"), 0);
}

// Debian's kernels preempt only at chosen places, and taking a mutex is one.
TEST(GuestWatch, SleepsOnBesideATaskThatItPreemptsAtAFreeLock) {
  const Scratch scratch;
  pin_to_cpu(0);
  const AtEnd unpin{[] { pin_to_cpu(-1); }};
  const Process busy([] {
    std::array<int, 2> ends{};
    std::ignore = ::pipe(ends.data());
    for (int unread = 0; ::ioctl(ends[0], FIONREAD, &unread) == 0;) continue;
    return 1;
  });
  Watch watch(scratch.path("dir"), {"-p", std::to_string(busy.pid()), "--metrics", scratch.path("m.prom")});
  ::sleep(4);
  watch.stop();
  EXPECT_GT(metric_in(scratch.path("m.prom"), "lockfilter_sweeps_total"), 16);
  EXPECT_EQ(metric_in(scratch.path("m.prom"), "lockfilter_wakeups_total"), 0);
}

TEST(NativeWatch, AHangIsOneIncidentThatIsUpdatedAndOutlivesSigkill) {
  const Scratch scratch;
  const Stall stall({"stuck", "1", "40"});
  Watch watch(scratch.path("dir"), {"-p", stall.victim()});
  const Json first = await_incident(scratch.path("dir"), {{"/ongoing", true}, {"/victim_count", 40}});
  EXPECT_EQ(first.at("root").at("comm"), "sleeper");
  EXPECT_EQ(first.at("locks").at(0).at("unfinished_waits"), 40);

  // Even though it goes on.
  EXPECT_TRUE(eventually([&] { return watch.is_asleep(); }));
  const Json::number_unsigned_t at_rest = incidents_in(scratch.path("dir")).at(0).at("duration_ns");
  EXPECT_GT(at_rest, first.at("duration_ns"));
  EXPECT_TRUE(
      eventually([&] { return incidents_in(scratch.path("dir")).at(0).at("duration_ns") > at_rest; }));

  const std::string worker = watch.folder_in_proc();
  watch.signal(SIGKILL);
  EXPECT_TRUE(eventually([&] { return status_value(worker, "State").value_or("Z").starts_with('Z'); }));
  const std::vector<Json> left = incidents_in(scratch.path("dir"));
  ASSERT_EQ(left.size(), 1);
  EXPECT_EQ(left[0].at("id"), first.at("id"));
  EXPECT_THAT(text_from({"report", "-i", scratch.path("dir")}), Says("1 incident on", "sleeper"));
}

TEST(NativeWatch, AChainIsOneIncident) {
  const Scratch scratch;
  const Stall stall({"vfork", "3"});
  const Watch watch(scratch.path("dir"), {"-p", stall.victim()});
  const Json incident = await_incident(scratch.path("dir"), {{"/victim_count", 4}});
  EXPECT_EQ(incident.at("root").at("comm"), "sleeper") << incident;
  EXPECT_EQ(incidents_in(scratch.path("dir")).size(), 1);
}

TEST(NativeWatch, AFloodIsCountedWholeAndSavedInPart) {
  const Scratch scratch;
  // The stalls of each process have a root of their own.
  std::list<Cued> processes;
  for (int i = 0; i < 60; ++i) processes.emplace_back(Words{"futex", "500"});
  const std::string metrics = scratch.path("m.prom");
  Watch watch(scratch.path("dir"),
              {"-p", join(transformed(processes, &Cued::id), ","), "--over", "100ms", "--metrics", metrics});
  for (const Cued& each : processes) each.signal(SIGUSR1);
  ASSERT_TRUE(eventually([&] { return metric_in(metrics, "lockfilter_rate_limited_incidents_total") > 0; }));
  const Outcome outcome = watch.stop();

  const double dropped = metric_in(metrics, "lockfilter_rate_limited_incidents_total");
  const std::size_t saved = incidents_in(scratch.path("dir")).size();
  EXPECT_GE(saved, 30);
  EXPECT_EQ(
      std::stod(must_run({"awk", "/^lockfilter_stalls_total/ { sum += $2 } END { print sum }", metrics})),
      saved + dropped);
  EXPECT_THAT(outcome.err, Says("a flood", formatted("{} incident", static_cast<int>(dropped))));
}

TEST(NativeWatch, StallsInQuickSuccessionAreSampledToo) {
  const Scratch scratch;
  const Cued cued({"futex", "60", "25", "10"});
  Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "20ms"});
  cued.stall(25);
  watch.stop();
  unsigned sampled_waits = 0;
  for (const Json& incident : incidents_in(scratch.path("dir"))) {
    for (const Json& lock : incident.at("locks"))
      sampled_waits += lock.at("samples") > 0 ? lock.at("waits").get<unsigned>() : 0;
  }
  // The first few may end before the hooks are attached.
  EXPECT_GT(sampled_waits, 12);
}

TEST(NativeWatch, TwoRunsShareAFolderButNoMetrics) {
  const Scratch scratch;
  const Cued cued({"futex", "1500"});
  const Words options{"-p", cued.id(), "--metrics", scratch.path("m.prom")};
  const Watch one(scratch.path("dir"), options), other(scratch.path("dir"), {"-p", cued.id()});
  cued.stall();
  EXPECT_TRUE(eventually([&] { return incidents_in(scratch.path("dir")).size() == 2; }));
  for (const Json& incident : incidents_in(scratch.path("dir")))
    EXPECT_EQ(incident.at("root").at("comm"), "holder");

  const Outcome third = run_lockfilter(Words{"watch", "--dir", scratch.path("dir")} + options);
  EXPECT_EQ(third.status, 2);
  EXPECT_THAT(third.err, Says("another lockfilter watch writes"));
}

TEST(NativeWatch, EndsWithItsProcesses) {
  const Scratch scratch;
  const Cued cued({"futex", "1"});
  Watch watch(scratch.path("dir"), {"-p", cued.id()});
  cued.signal(SIGKILL);
  EXPECT_EQ(watch.wait().status, 0);
}

TEST(NativeWatch, RefusesWhatCannotWork) {
  const Scratch scratch;
  const std::string file = scratch.write("file", "kept"), theirs = scratch.path("theirs"),
                    good = scratch.path("dir");
  ASSERT_EQ(::mkdir(theirs.c_str(), 0777) + ::chown(theirs.c_str(), 4242, 4242), 0);
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "--dir"},
      {{"--dir", file}, "Not a directory"},
      {{"--dir", scratch.path("no/such")}, "No such file"},
      {{"--dir", theirs}, "belongs to user 4242"},
      {{"--dir", good, "--over", "1ms"}, "less than 10ms"},
      {{"--dir", good, "--share", "0.5"}, "'0.5' is not a share"},
      {{"--dir", good, "--max-size", "1.5X"}, "'1.5X' is not a size"},
      {{"--dir", good, "--max-size", "99999999999999G"}, "is not a size"},
      {{"--dir", good, "--metrics", theirs}, "no regular file"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome =
        run_lockfilter(Words{"watch", "-p", std::to_string(::getpid()), "--duration", "1s"} + arguments);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, Says(cause));
  }
  EXPECT_EQ(read_file(file), "kept");
}

}  // namespace
}  // namespace lockfilter::test
