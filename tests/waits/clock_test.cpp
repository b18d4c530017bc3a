// A task's clock, where the kernel skips our program at a context switch.
#include "bpf/abi/clock.h"

#include <gmock/gmock.h>

namespace lockfilter {
namespace {

TEST(Clocks, ASleepWhoseEndWasSkippedIsStillASleep) {
  lf_times times{};
  lf_clock clock{.since = 1000, .woken = 1900, .cpu_time = 50, .state = LF_SLEEPING};
  lf_make_up_switch(&times, &clock, 0, 2000, 80);
  lf_add_time(&times, &clock, 0, 2000);
  EXPECT_THAT(times, testing::FieldsAre(30, 70, 900, 0, 0));
  EXPECT_EQ(clock.complete_since, 1970U) << "that sleep was not reported";
}

TEST(Clocks, ASleepWhoseStartWasSkippedIsNotTimeOnTheCpu) {
  lf_times times{};
  lf_clock clock{.since = 1000, .woken = 1900, .cpu_time = 50, .state = LF_RUNNING};
  lf_make_up_switch(&times, &clock, 0, 2000, 80);
  lf_add_time(&times, &clock, 0, 2000);
  EXPECT_THAT(times, testing::FieldsAre(30, 100, 870, 0, 0));
}

}  // namespace
}  // namespace lockfilter
