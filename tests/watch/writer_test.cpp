#include <gmock/gmock.h>

#include <atomic>
#include <semaphore>

#include "base/text.hpp"
#include "stalls/incidents/background_writer.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::stalls::incidents {
namespace {

using testing::ElementsAre;

TEST(BackgroundWriter, KeepsTheLatestVersionsWhileItsDestinationIsStuckAndCountsTheRest) {
  const auto is_open = std::make_shared<std::counting_semaphore<>>(0);
  const auto written = std::make_shared<std::vector<std::string>>();
  BackgroundWriter writer(
      [=](const std::string& name, const std::string& text) {
        is_open->acquire();
        written->push_back(name + text);
      },
      3);
  for (const char* version : {"a1", "b1", "c1", "d1", "e1", "d2"}) {
    writer.post({version[0]}, {version[1]});
    writer.tend();
  }
  EXPECT_EQ(writer.unwritten(), 4);
  is_open->release(10);
  ASSERT_TRUE(test::eventually([&] { return !writer.tend() && writer.unwritten() == 0; }));
  EXPECT_THAT(*written, ElementsAre("a1", "b1", "d2", "e1"));
  EXPECT_EQ(writer.dropped(), 1);
}

TEST(BackgroundWriter, KeepsTheFirstAndTheHeaviestWhileTheDiskIsFull) {
  const auto is_full = std::make_shared<std::atomic<bool>>(true);
  const auto written = std::make_shared<std::vector<std::string>>();
  BackgroundWriter writer(
      [=](const std::string& name, const std::string& /*text*/) {
        if (*is_full) throw std::runtime_error("no space");
        written->push_back(name);
      },
      4);
  for (int i = 1; i <= 60; ++i) {
    writer.post(std::to_string(i), "x", i == 7 ? 3000 : 250);
    writer.flush();
  }
  *is_full = false;
  writer.flush();
  EXPECT_THAT(*written, ElementsAre("1", "7", "59", "60"));
  EXPECT_EQ(writer.dropped(), 56);
}

}  // namespace
}  // namespace lockfilter::stalls::incidents
