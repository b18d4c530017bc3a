#include "base/helper_thread.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <stdexcept>

namespace lockfilter {
namespace {

TEST(HelperThread, PassesOnResultsAndExceptions) {
  HelperThread helper;
  EXPECT_EQ(helper.try_call([] { return 7; }), 7);
  EXPECT_THROW(helper.try_call([]() -> int { throw std::range_error(""); }), std::range_error);
}

TEST(HelperThread, LeavesAStuckCallBehindAndGoesOn) {
  std::promise<void> release;
  HelperThread helper;
  auto stuck = helper.start([released = release.get_future()] { released.wait(); });
  EXPECT_FALSE(helper.await(stuck));
  EXPECT_EQ(helper.try_call([] { return 7; }), 7);
  release.set_value();
  stuck.get();
}

TEST(HelperThread, StartsNoThreadOnceThereAreSpares) {
  HelperThread::start_spares();
  std::set<std::string> threads;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task"))
    threads.insert(entry.path().filename());
  for (int round = 0; round < 2; ++round) {
    HelperThread outer, inner;
    for (HelperThread* helper : {&outer, &inner}) {
      const auto tid = helper->try_call([] { return std::to_string(::gettid()); });
      EXPECT_TRUE(threads.contains(tid.value_or(""))) << round;
    }
  }
}

}  // namespace
}  // namespace lockfilter
