// The events that a filter cannot see all of, on PMUs that no test machine has.
#include <gmock/gmock.h>

#include "filter/compile/event_check.hpp"
#include "filter/compile/internals.hpp"
#include "tests/offline/tiny_kernel.hpp"
#include "tests/support/errors.hpp"

namespace lockfilter::test {
namespace {

/// As perf record -e cycles:pp -c 10000 opens it.
constexpr perf_event_attr precise_cycles{.type = PERF_TYPE_HARDWARE,
                                         .config = PERF_COUNT_HW_CPU_CYCLES,
                                         .sample_period = 10'000,
                                         .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                         .precise_ip = 2};

std::string refusal_of_event(const perf_event_attr& event, const Pmu& pmu = {"cpu"}) {
  return refusal_of([&] { check_wholly_filterable(event, pmu); });
}

TEST(Events, PreciseOnesAreRefusedOnlyWhereTheyComeInBatches) {
  for (const char* pmu : {"cpu", "cpu_core", "cpu_atom"})
    EXPECT_THAT(refusal_of_event(precise_cycles, {pmu}), Says("exit 2", "batches", "-F", "lockfilter run"));
  EXPECT_EQ(refusal_of_event(precise_cycles, {"ibs_op"}), "no refusal");
  std::vector<perf_event_attr> one_by_one(4, precise_cycles);
  one_by_one[0].freq = 1;
  one_by_one[1].precise_ip = 0;
  one_by_one[2].sample_type |= PERF_SAMPLE_CALLCHAIN;
  one_by_one[3].wakeup_events = 1;
  for (const perf_event_attr& event : one_by_one) EXPECT_EQ(refusal_of_event(event), "no refusal");
  one_by_one[3].watermark = 1;  // Then that member counts bytes.
  EXPECT_THAT(refusal_of_event(one_by_one[3]), Says("batches"));
}

TEST(Events, HardwareTracesAreRefused) {
  EXPECT_THAT(refusal_of_event({.type = 8}, {"intel_pt", true}), Says("exit 2", "intel_pt", "AUX", "cycles"));
  perf_event_attr branches{
      .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS, .sample_period = 1};
  EXPECT_THAT(refusal_of_event(branches), Says("every branch", "-c 2"));
  branches.sample_period = 2;
  EXPECT_EQ(refusal_of_event(branches), "no refusal");
}

TEST(Events, OneThatIsFittedToTheFilterPassesAndKeepsThePrecisionThatItNeeds) {
  const TinyKernel tiny;
  const auto fitted = [&](const char* filter, const perf_event_attr& event) {
    const perf_event_attr result = fitted_to_filter(*Internals::plan(compile(filter, tiny.open())), event);
    EXPECT_EQ(refusal_of_event(result), "no refusal") << filter;
    return result;
  };
  EXPECT_EQ(fitted("lock_held(plain)", precise_cycles).precise_ip, 0);
  EXPECT_EQ(fitted("cpu == 0", precise_cycles).precise_ip, 2);
  perf_event_attr loads = precise_cycles;
  loads.sample_type |= PERF_SAMPLE_DATA_SRC;
  EXPECT_EQ(fitted("lock_held(plain)", loads).precise_ip, 2);
}

}  // namespace
}  // namespace lockfilter::test
