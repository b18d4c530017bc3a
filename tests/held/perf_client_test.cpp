// Debian's own perf records the module's states: once through lockfilter run, and once unfiltered.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <map>
#include <set>
#include <sstream>

#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/perf.hpp"
#include "tests/support/sampler.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

constexpr std::uint64_t first_period = 2'000'000;

using StateCounts = std::map<int, double>;

std::map<std::uint64_t, StateCounts> states_by_period(const std::string& recording) {
  std::map<std::uint64_t, StateCounts> counts;
  for (const std::string& sample : perf_script(recording, "period,ip")) {
    std::uint64_t period = 0, ip = 0;
    std::istringstream(sample) >> period >> std::hex >> ip;
    if (const auto state = state_at(ip)) ++counts[period][*state];
  }
  return counts;
}

TEST(PerfClient, KeepsAllOfTheTrueSamplesAndNoOthers) {
  const std::string script =
      "repeat=10 spin=0 mutex_a.take spin=1 mutex_a.drop rt_a.take spin=2 rt_a.drop rwsem_a.write spin=3 "
      "rwsem_a.downgrade spin=4 rwsem_a.end_read mmap.write spin=5 mmap.end_write rcu.read spin=6 "
      "rcu.end_read "
      "raw_a.take spin=7 raw_a.drop rcu_trace.read spin=8 rcu_trace.end_read percpu_a.read spin=9 "
      "percpu_a.end_read";
  const std::vector<std::pair<std::string, std::set<int>>> cases{
      {"lock_held(mutex_a) || lock_held(rt_a) || lock_held(rwsem_a):W || lock_held(mmap_lock):W",
       {1, 2, 3, 5}},
      {"lock_held(rcu):R || lock_held(rcu-trace)", {6, 8}},
      {"lock_held(rwsem_a):R || lock_held(raw_a) || lock_held(percpu_a):R", {4, 7, 9}},
      {"!(lock_held(mutex_a) || lock_held(rwsem_a))", {0, 2, 5, 6, 7, 8, 9}},
  };
  // perf takes long to start in a guest, so one perf has an event for each case, known by its period.
  std::vector<std::string> choices, events;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    choices.push_back(formatted("period == {} && ({})", first_period + i, cases[i].first));
    events.push_back(formatted("cpu-clock/period={}/", first_period + i));
  }

  const Scratch scratch;
  Actor worker;
  const std::string tid = std::to_string(worker.tid());
  Process plain(perf_record(scratch.path("all"), {"-e", events[0], "-t", tid, "-P"}));
  Process filtered(through_lockfilter(
      join(choices, " || "), perf_record(scratch.path("kept"), {"-e", join(events, ","), "-t", tid, "-P"})));
  ASSERT_TRUE(await_recording(scratch.path("all")) && await_recording(scratch.path("kept")))
      << filtered.err();

  Sampler progress(software_event(PERF_COUNT_SW_CPU_CLOCK, first_period), worker.tid());
  for (std::size_t samples = 0; samples < 2000;)
    samples += progress.during([&] { worker.act(script); }).size();
  plain.signal(SIGINT);
  filtered.signal(SIGINT);
  plain.wait();
  EXPECT_THAT(filtered.wait().err, testing::HasSubstr("kept"));

  StateCounts all = states_by_period(scratch.path("all"))[first_period];
  auto kept = states_by_period(scratch.path("kept"));
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [filter, true_states] = cases[i];
    double expected = 0, found = 0;
    for (int state = 0; state < 10; ++state) {
      const double count = kept[first_period + i][state];
      EXPECT_GT(all[state], 50) << "state " << state;
      EXPECT_EQ(count > 0, true_states.contains(state)) << filter << " in state " << state;
      expected += true_states.contains(state) ? all[state] : 0;
      found += count;
    }
    // The two recordings sample at different moments.
    EXPECT_NEAR(found, expected, 6 * std::sqrt(expected)) << filter;
  }
}

}  // namespace
}  // namespace lockfilter::test
