#include <gmock/gmock.h>

#include "stalls/incidents/floods.hpp"
#include "stalls/incidents/metrics.hpp"
#include "tests/support/errors.hpp"

namespace lockfilter::stalls::incidents {
namespace {

using test::Says;
using testing::ElementsAre;

TEST(Admission, LetsTheOnsetAndTheLongestOfEachFloodPastTheRateLimit) {
  constexpr std::uint64_t ms = 1'000'000;
  Admission admission;
  std::uint64_t now = 1000 * ms;
  const auto admitted_of = [&](int count, const std::string& kind, std::uint64_t length_ns) {
    int admitted = 0;
    for (int i = 0; i < count; ++i) admitted += admission.admits(kind, length_ns, now += ms) ? 1 : 0;
    return admitted;
  };
  EXPECT_EQ(admitted_of(100, "futex", 250 * ms), 30);
  EXPECT_EQ(admitted_of(100, "rtnl_mutex", 250 * ms), 1);
  EXPECT_EQ(admitted_of(100, "futex", 900 * ms), 1);

  // The first flood goes on, and keeps the limit spent. The second pauses and begins anew.
  EXPECT_EQ(admitted_of(100'000, "futex", 250 * ms), 50);
  EXPECT_EQ(admitted_of(100, "rtnl_mutex", 250 * ms), 1);

  int novelties = 0;
  for (int i = 0; i < 1000; ++i) novelties += admitted_of(1, formatted("kind {}", i), 250 * ms);
  EXPECT_LE(novelties, 31);
}

TEST(RateLimit, AdmitsABurstAndThenOneInEachInterval) {
  RateLimit limit(3, 10);
  std::vector<std::uint64_t> admitted;
  for (std::uint64_t now = 100; now < 135; ++now) {
    if (limit.admits(now)) admitted.push_back(now);
  }
  EXPECT_THAT(admitted, ElementsAre(100, 101, 102, 110, 120, 130));
}

IncidentVersion stall_on(const std::string& lock_class, std::uint64_t number, bool is_first, bool is_over) {
  return {.number = number,
          .is_hang = !is_over,
          .report = {.incident = {.is_ongoing = !is_over, .lock_class = lock_class, .cause = "lock"}},
          .new_stalls = is_first ? 1U : 0U,
          .ended_lengths = std::vector<std::uint64_t>(is_over ? 1 : 0, 2'000'000'000)};
}

TEST(Metrics, CountAHangOnceAndTimeItWhenItEnds) {
  Metrics metrics;
  const std::string labels = R"({class="a\"b",cause="lock")";
  metrics.add(stall_on("a\"b", 1, true, false));
  metrics.add(stall_on("a\"b", 1, false, false));
  EXPECT_THAT(metrics.text({}), Says("stalls_total" + labels + "} 1\n", "in_progress" + labels + "} 1\n",
                                     "_count" + labels + "} 0\n"));
  metrics.add(stall_on("a\"b", 1, false, true));
  EXPECT_THAT(metrics.text({}),
              Says("stalls_total" + labels + "} 1\n", "in_progress" + labels + "} 0\n",
                   labels + ",le=\"1\"} 0\n", labels + ",le=\"2.5\"} 1\n", "_sum" + labels + "} 2\n"));
}

TEST(Metrics, TakeAStandbyForAHangOnlyWhileItsHolderIsStalled) {
  Metrics metrics;
  bool is_first = true;
  for (const bool is_standby : {true, false, true}) {
    IncidentVersion incident = stall_on("flock", 1, std::exchange(is_first, false), false);
    incident.is_hang = !is_standby;
    metrics.add(incident);
    EXPECT_THAT(metrics.text({}),
                Says(R"(stalls_total{class="flock",cause="lock"} 1)",
                     formatted("{}{}", R"(in_progress{class="flock",cause="lock"} )", is_standby ? 0 : 1)));
  }
}

TEST(Metrics, SayWhoStalledWhomInABoundedNumberOfSeries) {
  Metrics metrics;
  for (int i = 0; i < 1000; ++i) {
    IncidentVersion incident = stall_on("futex", i + 1, true, true);
    incident.waited_ns = {{formatted("pod a/{}", i / 2), 1'500'000'000}};
    incident.root_place = "/\"batch\"";
    metrics.add(incident);
  }
  EXPECT_THAT(metrics.text({}),
              Says(R"(stalled_seconds_total{victim="pod a/0",root="/\"batch\"",cause="lock"} 3)",
                   R"(stalled_seconds_total{victim="other",root="other",cause="lock"} 900)"));
}

TEST(Metrics, CountRemovals) {
  EXPECT_THAT(Metrics().text({.removed = 7}), Says("\nlockfilter_removed_incidents_total 7\n"));
}

TEST(Metrics, HaveABoundedNumberOfSeries) {
  Metrics metrics;
  for (int i = 1; i <= 1000; ++i) metrics.add(stall_on(formatted("lock_{}", i), i, true, true));
  EXPECT_THAT(metrics.text({}), Says(R"(lockfilter_stalls_total{class="other",cause="lock"} 900)"));
}

}  // namespace
}  // namespace lockfilter::stalls::incidents
