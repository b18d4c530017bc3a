#include "base/vectors.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

TEST(NativeRetention, AFloodCostsNeitherItsOnsetNorAnotherRunsFiles) {
  const Scratch scratch;
  const std::string folder = scratch.path("dir"), metrics = scratch.path("m.prom");
  const Cued onset({"futex", "2000"});
  std::list<Cued> flood;
  for (int i = 0; i < 12; ++i) flood.emplace_back(Words{"futex", "200"});
  Watch other(folder, {"-p", onset.id()});
  Watch small(folder, {"-p", formatted("{},{}", onset.id(), join(transformed(flood, &Cued::id), ",")),
                       "--over", "50ms", "--max-size", "32K", "--metrics", metrics});
  const auto onsets = [&] {
    return std::ranges::count_if(incidents_in(folder), [](const Json& incident) {
      return incident.at("duration_ns") > 1'500'000'000 && incident.at("ongoing") == false;
    });
  };
  onset.stall();
  ASSERT_TRUE(eventually([&] { return onsets() == 2; }));
  for (const Cued& each : flood) each.stall();
  small.stop();
  other.stop();
  EXPECT_EQ(onsets(), 2);

  const std::size_t stalls = incidents_in(folder).size() - 1;
  const int removed = metric_in(metrics, "lockfilter_removed_incidents_total");
  EXPECT_GT(removed, 1);
  EXPECT_EQ(
      std::stoi(must_run({"awk", "/^lockfilter_stalls_total/ { sum += $2 } END { print sum }", metrics})),
      stalls + removed);
  EXPECT_THAT(text_from({"report", "-i", folder}),
              testing::AllOf(testing::StartsWith(formatted("{} incidents", stalls)),
                             Says(formatted("; {} more were removed", removed))));
}

}  // namespace
}  // namespace lockfilter::test
