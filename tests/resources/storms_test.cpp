// Short waits that add up, and stalls that come back.
#include "tests/resources/scene.hpp"

namespace lockfilter::test {
namespace {

using NativeStorm = testing::TestWithParam<std::array<const char*, 4>>;

TEST_P(NativeStorm, IsOneIncidentAndNoHang) {
  const auto [kind, milliseconds, count, pause] = GetParam();
  const Scratch scratch;
  const std::string metrics = scratch.path("m.prom");
  const Cued cued({kind, milliseconds, count, pause});
  // On a busy machine a short wait can take far longer.
  Watch watch(scratch.path("dir"),
              {"-p", cued.id(), "--metrics", metrics, "--over", "500ms", "--share", "40%"});
  cued.signal(SIGUSR1);
  await_incident(scratch.path("dir"), {{"/trigger", "share"}, {"/ongoing", true}});
  ASSERT_TRUE(eventually([&] { return metric_in(metrics, "lockfilter_storms_in_progress") == 1; }));
  EXPECT_THAT(read_file(metrics), testing::Not(testing::ContainsRegex("stalls_in_progress[^\n]* [1-9]")));

  cued.signal(SIGSTOP);
  const Json incident = await_incident(scratch.path("dir"), {{"/trigger", "share"}, {"/ongoing", false}});
  EXPECT_EQ(incident.at("root").at("comm"), "holder") << incident;
  EXPECT_GT(incident.at("locks").at(0).at("waits"), 4);
  EXPECT_GT(incident.at("wait_ns").get<double>(), 0.35 * incident.at("stalled_ns").get<double>());
  EXPECT_THAT(watch.stop().err, Says("1 task in a storm of short waits"));
  EXPECT_THAT(text_from({"report", "-i",
                         formatted("{}/{}.json", scratch.path("dir"), incident.at("id").get<std::string>())}),
              Says("1 task lost time to a storm of short waits", "cause: holder holds"));
}

INSTANTIATE_TEST_SUITE_P(Native, NativeStorm,
                         testing::Values(std::array{"futex", "150", "1000", "10"},
                                         std::array{"mutex", "30", "5000", "0"}),
                         [](const auto& each) { return each.param[0]; });

TEST(NativeStorms, AreLeftOutOnRequest) {
  const Scratch scratch;
  const Cued cued({"futex", "100", "25", "0"});
  Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "2s", "--share", "off"});
  cued.stall(25);
  watch.stop();
  EXPECT_EQ(summaries_in(scratch.path("dir")), "");
}

TEST(NativeRepeats, AreOneIncidentWithACount) {
  const Scratch scratch;
  const std::string metrics = scratch.path("m.prom");
  const Cued cued({"futex", "400"});
  Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "100ms", "--metrics", metrics});
  double waited_ns = 0;
  for (int repeats = 1; repeats <= 3; ++repeats) {
    waited_ns += cued.stall();
    await_incident(scratch.path("dir"), {{"/repeats", repeats}, {"/ongoing", false}, {"/trigger", "wait"}});
  }
  watch.stop();
  ASSERT_EQ(incidents_in(scratch.path("dir")).size(), 1) << summaries_in(scratch.path("dir"));
  const Json incident = incidents_in(scratch.path("dir")).at(0);
  EXPECT_NEAR(incident.at("stalled_ns"), waited_ns, 0.1 * waited_ns);
  EXPECT_EQ(metric_in(metrics, R"(lockfilter_stalls_total{class="futex",cause="timer"})"), 3);
  EXPECT_THAT(text_from({"report", "-i", scratch.path("dir")}),
              testing::ContainsRegex("s +3 +[0-9.]+ m?s +futex +holder"));
}

}  // namespace
}  // namespace lockfilter::test
