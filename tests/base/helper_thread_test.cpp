#include "base/helper_thread.hpp"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace lockfilter
