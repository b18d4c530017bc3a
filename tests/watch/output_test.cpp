#include <gmock/gmock.h>
#include <sys/stat.h>

#include <semaphore>

#include "base/file.hpp"
#include "incidents/metrics.hpp"
#include "incidents/outbox.hpp"
#include "incidents/rate_limit.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::incidents {
namespace {

using test::Says;
using testing::ElementsAre;

std::string id(int number) {
  return id_of(WallTime{std::chrono::seconds{1'700'000'000 + number}}, 0xabc, number);
}

TEST(Folder, RemovesItsOwnOldestFilesAndNothingElse) {
  const test::Scratch scratch;
  const std::string bulk(5000, 'x');
  EXPECT_EQ(id(0), "lockfilter-20231114T221320.000Z-000000000abc-0");
  const std::vector<std::string> others{"notes.json", "lockfilter-kept.json", id(0) + ".json.bak",
                                        id(0) + " copy.json", ".other.tmp"};
  for (const std::string& name : others) scratch.write(name, bulk);
  ASSERT_EQ(::symlink("notes.json", scratch.path(id(0) + ".json").c_str()), 0);
  const std::string abandoned = scratch.write(concat(".", id(9), ".json.tmp"), "{");

  const Folder folder(scratch.path(), 2500);
  for (const int number : {1, 2, 3, 3}) folder.save(id(number), std::string(1000, 'i'));
  const auto exists = [&](int number) {
    return try_read_file(scratch.path(id(number) + ".json")).has_value();
  };
  EXPECT_THAT((std::array{exists(0), exists(1), exists(2), exists(3)}), ElementsAre(true, false, true, true));
  for (const std::string& name : others) EXPECT_EQ(read_file(scratch.path(name)), bulk);
  EXPECT_FALSE(try_read_file(abandoned));
}

TEST(Outbox, KeepsTheLatestVersionsWhileItsDestinationIsStuckAndCountsTheRest) {
  const auto is_open = std::make_shared<std::counting_semaphore<>>(0);
  const auto written = std::make_shared<std::vector<std::string>>();
  Outbox outbox(
      [=](const std::string& name, const std::string& text) {
        is_open->acquire();
        written->push_back(name + text);
      },
      2);
  for (const char* letter : {"a1", "b1", "c1", "d1", "c2"}) {
    outbox.post({letter[0]}, {letter[1]});
    outbox.tend();
  }
  EXPECT_EQ(outbox.unwritten(), 3);
  is_open->release(10);
  ASSERT_TRUE(test::eventually([&] { return !outbox.tend() && outbox.unwritten() == 0; }));
  EXPECT_THAT(*written, ElementsAre("a1", "d1", "c2"));
  EXPECT_EQ(outbox.dropped(), 1);
}

TEST(RateLimit, AdmitsABurstAndThenOneInEachInterval) {
  RateLimit limit(3, 10);
  std::vector<std::uint64_t> admitted;
  for (std::uint64_t now = 100; now < 135; ++now) {
    if (limit.admits(now)) admitted.push_back(now);
  }
  EXPECT_THAT(admitted, ElementsAre(100, 101, 102, 110, 120, 130));
}

waits::Incident stall_on(const std::string& lock, std::uint64_t number, bool is_first, bool is_over) {
  waits::Link victim;
  victim.wait_for({{0x1000}, lock}, false);
  return {number, is_first, is_over, 0, 0, 1, {.duration_ns = 2'000'000'000}, {{victim}}};
}

TEST(Metrics, CountAHangOnceAndTimeItWhenItEnds) {
  Metrics metrics;
  const std::string labels = R"({class="a\"b",cause="lock")";
  metrics.add(stall_on("a\"b[3]", 1, true, false));
  metrics.add(stall_on("a\"b[3]", 1, false, false));
  EXPECT_THAT(metrics.text({}), Says("stalls_total" + labels + "} 1\n", "in_progress" + labels + "} 1\n",
                                     "_count" + labels + "} 0\n"));
  metrics.add(stall_on("a\"b[3]", 1, false, true));
  EXPECT_THAT(metrics.text({}),
              Says("stalls_total" + labels + "} 1\n", "in_progress" + labels + "} 0\n",
                   labels + ",le=\"1\"} 0\n", labels + ",le=\"2.5\"} 1\n", "_sum" + labels + "} 2\n"));
}

TEST(Metrics, HaveABoundedNumberOfSeries) {
  Metrics metrics;
  for (int i = 1; i <= 1000; ++i) metrics.add(stall_on(concat("lock_", i), i, true, true));
  EXPECT_THAT(metrics.text({}), Says(R"(lockfilter_stalls_total{class="other",cause="lock"} 900)"));
}

}  // namespace
}  // namespace lockfilter::incidents
