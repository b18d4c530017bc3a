// The time that samples of cycles stand for. No PMU is needed.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "bpf/abi/run_clock.h"
#include "kernel/clock.hpp"
#include "kernel/cpus.hpp"
#include "profile/perfdata/bytes.hpp"
#include "profile/record/event_filter.hpp"
#include "profile/record/probes.hpp"
#include "profile/record/sampling.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"

namespace lockfilter::test {
namespace {

TEST(Cycles, RecordedSamplesOfATaskThatSleepsBrieflyWeighItsCpuTime) {
  std::ifstream file(LOCKFILTER_SOURCE_DIR "/tests/record/bursts.txt");
  lf_run_clock clock{};
  std::uint64_t now = 1'000'000'000, cpu_time = 0, weight = 0, samples = 0;
  for (std::string line; std::getline(file, line);) {
    std::string what;
    std::uint64_t nanoseconds = 0;
    std::istringstream(line) >> what >> nanoseconds;
    if (what == "#") continue;
    (what == "cpu" ? cpu_time : now) += nanoseconds;
    if (what == "in" || what == "out") lf_set_running(&clock, what == "in", now, 0);
    if (what != "sample") continue;
    weight += lf_run_since_sample(&clock, 0, now);
    ++samples;
  }
  ASSERT_GT(samples * 250'000, 2 * cpu_time) << "the kernel had shortened the period";
  EXPECT_NEAR(weight, cpu_time, 0.05 * cpu_time);
}

TEST(Cycles, EachEventWeighsAllTheTimeAndASampleWithinASwitchNoneTwice) {
  lf_run_clock clock{};
  lf_set_running(&clock, 1, 1000, 0);
  EXPECT_EQ(lf_run_since_sample(&clock, 0, 1030), 30);
  lf_set_running(&clock, 0, 1025, 0);  // The switch had read the time before that sample.
  EXPECT_EQ(lf_run_since_sample(&clock, 0, 1040), 0);
  lf_set_running(&clock, 1, 9000, 0);
  lf_set_running(&clock, 1, 9010, 0);
  EXPECT_EQ(lf_run_since_sample(&clock, 0, 9075), 70);
  EXPECT_EQ(lf_run_since_sample(&clock, 1, 9075), 100);
}

TEST(Cycles, TheCpuTimeMakesUpForASkippedSwitch) {
  lf_run_clock clock{};
  lf_set_running(&clock, 1, 1000, 500);
  lf_set_running(&clock, 0, 1010, 510);
  lf_set_running(&clock, 0, 3000, 540);  // It came back unseen.
  lf_set_running(&clock, 1, 4000, 540);
  EXPECT_EQ(lf_run_since_sample(&clock, 0, 4005), 45);
  lf_set_running(&clock, 1, 9000, 560);  // It left unseen.
  EXPECT_EQ(lf_run_since_sample(&clock, 0, 9002), 17);
}

std::uint64_t own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Page faults stand in for cycles: one comes in each burst, whatever its length.
void check_weights_of_bursts(bool is_system_wide) {
  constexpr std::uint64_t rounds = 200, short_burst = 500'000, long_burst = 3'000'000, sleep_us = 2000;
  const Process task([=] {
    if (is_system_wide) pin_to_cpu(1);
    ::raise(SIGSTOP);
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const std::uint64_t end = own_cpu_time() + (round % 2 == 0 ? short_burst : long_burst);
      while (own_cpu_time() < end) {
      }
      void* page = ::mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      *static_cast<volatile char*>(page) = 1;
      ::usleep(sleep_us);
    }
    return ::raise(SIGSTOP);
  });
  siginfo_t stop{};
  ASSERT_EQ(::waitid(P_PID, task.pid(), &stop, WSTOPPED), 0);

  const record::Options options{.target = is_system_wide ? kernel::Target{.cpus = {1}}
                                                         : kernel::Target{.processes = {task.pid()}}};
  std::vector<std::string> warnings;
  std::vector<record::Event> events = record::parse_events({"faults:u"}, {}, warnings);
  events[0].nanoseconds = 250'000;
  events[0].cycles_in_a_ms = 3'000'000;
  Engine engine(record::compile_for_events("pid > 0", Kernel::running(), events, {}, warnings));
  record::Rings rings(kernel::online_cpus(), false, 0, std::nullopt);
  const record::HoldStacks no_stacks(false);
  record::Probes probes(engine, options, events, rings, no_stacks);
  const record::Sampling sampling(options.target, events, rings, probes, warnings);
  sampling.start();
  probes.start();
  const std::uint64_t before = kernel::monotonic_time();
  task.signal(SIGCONT);
  ASSERT_EQ(::waitid(P_PID, task.pid(), &stop, WSTOPPED), 0);
  const std::uint64_t elapsed = kernel::monotonic_time() - before;

  std::uint64_t weight = 0;
  rings.drain(UINT64_MAX, [&](const perfdata::Record& record) {
    if (const auto* sample = std::get_if<perfdata::Sample>(&record))
      weight += perfdata::Cursor(sample->raw).get<lf_kept>().period;
  });
  // The task's whole CPU clock is no measure: it includes the time that an idle CPU takes to wake up.
  EXPECT_GE(weight, 0.99 * rounds * (short_burst + long_burst) / 2);
  EXPECT_LE(weight, elapsed - rounds * sleep_us * 1000);
}

TEST(Cycles, ASampleWeighsWhatItsTaskRan) { check_weights_of_bursts(false); }

TEST(GuestCycles, ASampleOfACpuLeavesOutItsIdleTime) {
  pin_to_cpu(0);
  check_weights_of_bursts(true);
  pin_to_cpu(-1);
}

perf_event_attr as_opened(const std::string& event, const std::string& filter, bool stacks) {
  std::vector<std::string> warnings;
  std::vector<record::Event> events = record::parse_events({event}, {.period = 10'000}, warnings);
  record::compile_for_events(filter, Kernel::running(), events, {.stacks = stacks}, warnings);
  return events[0].attr;
}

TEST(PreciseEvents, AreOfTheInterruptWhereLocksOrStacksAreAndNeverComeInBatches) {
  EXPECT_EQ(as_opened("cycles:pp", "lock_held(mmap_lock):W", false).precise_ip, 0);
  EXPECT_EQ(as_opened("cycles:pp", "pid > 0", true).precise_ip, 0);
  const perf_event_attr precise = as_opened("cycles:pp", "pid > 0", false);
  EXPECT_EQ(precise.precise_ip, 2);
  EXPECT_NE(precise.wakeup_events, 0);
  EXPECT_THAT(refusal_of([] { as_opened("r01cd:pp", "mem_op == load", true); }),
              Says("exit 2", "later instruction", "leave out -g"));
}

}  // namespace
}  // namespace lockfilter::test
