// What why makes of two readings of one task.
#include <gtest/gtest.h>

#include "stalls/tasks/cpu_use.hpp"
#include "stalls/tasks/retries.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

TEST(NativeReadings, TellHowATaskThatCanRunSpentMostOfItsTime) {
  const auto use = [](const CpuReading& last) {
    const CpuUse found = cpu_use_between({0, 0, LF_PREEMPTED, 0, {{1, 5}, {2, 5}}}, last, {LF_SLEEPING});
    return std::pair<lf_task_state, std::uint64_t>(found.state, found.throttled_group);
  };
  using Use = decltype(use({}));
  EXPECT_EQ(use({100, 90, LF_PREEMPTED}), Use(LF_RUNNING, 0));
  EXPECT_EQ(use({100, 10, LF_PREEMPTED}), Use(LF_PREEMPTED, 0));
  EXPECT_EQ(use({100, 10, LF_RUNNING}), Use(LF_PREEMPTED, 0));
  EXPECT_EQ(use({100, 10, LF_RUNNING, 0, {}, 1, 1}),
            Use(LF_SLEEPING, 0));  // It has slept, for who knows how long.
  EXPECT_EQ(cpu_use_between({0, 0, LF_RUNNING}, {100, 0, LF_RUNNING}, {LF_SLEEPING}).state, LF_RUNNING);
  EXPECT_EQ(use({100, 20, LF_RUNNING, 0, {{1, 5}, {2, 6}}}), Use(LF_THROTTLED, 2));
}

TEST(NativeReadings, AreOfOneWaitOnlyIfEachTryRanOut) {
  const Attempt first{.subject = 1, .switches = 10, .began = 100, .deadline = 130, .seen = 110};
  EXPECT_TRUE(is_retry_of(first, {.subject = 1, .switches = 10, .seen = 120}));
  EXPECT_TRUE(is_retry_of(first, {.subject = 1, .switches = 13, .seen = 200}));
  EXPECT_FALSE(is_retry_of(first, {.subject = 2, .switches = 13, .seen = 200}));  // Another lock or owner.
  EXPECT_FALSE(is_retry_of(first, {.subject = 1, .switches = 11, .seen = 120}));  // It woke early.
  EXPECT_FALSE(
      is_retry_of(first, {.subject = 1, .switches = 500, .seen = 200}));  // It has done other things.
}

}  // namespace
}  // namespace lockfilter::stalls::snapshot
