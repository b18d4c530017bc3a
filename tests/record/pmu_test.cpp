// Hardware events, on the PMU that QEMU emulates for arm64. With the clock that counts instructions, a cycle
// takes exactly 1 ns.
#include <sys/wait.h>

#include <csignal>

#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/perf.hpp"

namespace lockfilter::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Gt;
using testing::Pair;

const std::string filter = "lock_held(mutex_a) || lock_held(rwsem_a):W";
/// The filter is true in the states 1 and 3.
const std::string script =
    "repeat=20 work=0 mutex_a.take work=1 mutex_a.drop rwsem_a.read work=2 rwsem_a.end_read rwsem_a.write "
    "work=3 "
    "rwsem_a.end_write";

class PmuCycles : public testing::TestWithParam<Words> {
 protected:
  static std::map<int, int> samples_by_state(const std::string& recording) {
    std::map<int, int> counts;
    for (const std::string& sample : perf_script(recording, "ip")) {
      if (const auto state = state_at(parse_unsigned(trim(sample), 16).value_or(0))) ++counts[*state];
    }
    return counts;
  }

  const Kernel& kernel_with_module = guest_kernel();
  const Words workload{"sh", "-c", formatted("echo '{}' >/proc/truth", script)};
  const Scratch scratch;
};

TEST_P(PmuCycles, RecordKeepsTheHoldsAndNothingElse) {
  const Recording recording(Words{filter, "-e", "cycles"} + GetParam() + Words{"--"} + workload);
  EXPECT_THAT(samples_by_state(recording.path), ElementsAre(Pair(1, Gt(50)), Pair(3, Gt(50)))) << recording;
  EXPECT_EQ(recording.summary.at("undecided"), 0);
}

TEST_P(PmuCycles, RunKeepsTheHoldsAndNothingElse) {
  const Words perf = Words{"perf", "record", "--no-buildid", "--no-bpf-event", "-e", "cycles"} + GetParam();
  must_run(perf + Words{"-o", scratch.path("all"), "--"} + workload);
  must_run(Words{lockfilter_path, "run", filter, "--"} + perf + Words{"-o", scratch.path("kept"), "--"} +
           workload);
  const std::map<int, int> all = samples_by_state(scratch.path("all"));
  const auto nearly_all_of = [&](int state) { return Pair(state, AllOf(Gt(50), Gt(0.9 * all.at(state)))); };
  EXPECT_EQ(all.size(), 4U);
  EXPECT_THAT(samples_by_state(scratch.path("kept")), ElementsAre(nearly_all_of(1), nearly_all_of(3)));
}

INSTANTIATE_TEST_SUITE_P(With, PmuCycles, testing::Values(Words{"-c", "250000"}, Words{"-F", "4000"}),
                         [](const auto& each) { return each.param[0] == "-c" ? "Period" : "Frequency"; });

std::uint64_t cpu_time_of(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

TEST(Pmu, TheCpuTimeOfSteadyAndOfBurstyTasksIsRight) {
  for (const auto& [burst_us, sleep_us] :
       {std::pair(1000, 0), {1000, 9000}, {1000, 3000}, {100, 900}, {100, 3900}}) {
    const Process task([burst_us = burst_us, sleep_us = sleep_us] {
      ::raise(SIGSTOP);
      for (int round = 0; round < 100'000 / burst_us; ++round) {
        const std::uint64_t end = cpu_time_of(CLOCK_THREAD_CPUTIME_ID) + burst_us * std::uint64_t{1000};
        while (cpu_time_of(CLOCK_THREAD_CPUTIME_ID) < end) continue;
        if (sleep_us > 0) ::usleep(sleep_us);
      }
      return ::raise(SIGSTOP);
    });
    siginfo_t stop{};
    clockid_t clock = 0;
    ASSERT_EQ(::waitid(P_PID, task.pid(), &stop, WSTOPPED) | ::clock_getcpuclockid(task.pid(), &clock), 0);
    const std::uint64_t before = cpu_time_of(clock);
    const Recording recording({"pid > 0", "-p", std::to_string(task.pid())}, [&](const Process&) {
      task.signal(SIGCONT);
      ::waitid(P_PID, task.pid(), &stop, WSTOPPED);
    });
    const double truth = cpu_time_of(clock) - before, weight = recording.weight([](const report::Row&row) {
      return row.state == report::State::running;
    });
    std::cout << formatted("bursts of {} us, {} us apart: {:.3f} of the CPU time\n", burst_us, sleep_us,
                           weight / truth);
    EXPECT_THAT(recording.profile.metrics.at(0).name, testing::StartsWith("cycles"));
    EXPECT_NEAR(weight, truth, 0.05 * truth) << recording;
  }
}

TEST(Pmu, WhatItsInterruptCannotSeeIsSaidAndRefused) {
  EXPECT_THAT(run_lockfilter({"doctor"}).out, Says("no samples where interrupts are off"));
  const Scratch scratch;
  const Outcome outcome = run_lockfilter(
      {"record", "context == hardirq", "-e", "cycles", "-o", scratch.path("data"), "--", "true"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, Says("this processor's PMU cannot see context == hardirq", "use a tracepoint"));
}

}  // namespace
}  // namespace lockfilter::test
