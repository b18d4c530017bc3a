// What is kept, and of whom. These record only processes of their own, so they run anywhere.
#include <sched.h>

#include <set>
#include <thread>

#include "base/text.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

using report::Row;
using report::State;

const Words protecting{"-g", "-F", "1000", "--", workload_path, "protect", "150", "1000000"};

Words with_filter(const std::string& expression, Words rest) {
  rest.insert(rest.begin(), expression);
  return rest;
}

TEST(Record, KeepsTheHoldersSamplesWithWholeStacks) {
  const Recording recording(with_filter("lock_held(mmap_lock):W", protecting));
  EXPECT_EQ(recording.samples(in("workload::spin")), 0U) << recording;
  for (const Row& row : recording.rows()) {
    EXPECT_EQ(row.lock, "mmap_lock");
    EXPECT_EQ(row.comm, "record_workload");
    EXPECT_TRUE(row.stack->front()->in_kernel);
  }
  const auto is_whole = [](const Row& row) {
    return calls(row, "change_protection") && calls(row, "workload::flip") && calls(row, "main");
  };
  EXPECT_GT(recording.samples(is_whole), 0U) << recording;
  EXPECT_EQ(recording.samples(is_whole), recording.samples([](const Row& row) {
    return calls(row, "change_protection") && calls(row, "workload::");
  }));
  EXPECT_GT(recording.summary.at("seen"), recording.summary.at("kept"));
  EXPECT_EQ(recording.profile.samples,
            recording.summary.at("kept") + recording.summary.at("off_cpu_intervals"));
}

TEST(Record, DropsNoSampleOfTheHolder) {
  const Recording recording(with_filter("!lock_held(mmap_lock):W", protecting));
  EXPECT_EQ(recording.samples(in("change_protection")), 0U) << recording;
  EXPECT_GT(recording.samples(in("workload::spin")), 0U) << recording;
  EXPECT_EQ(recording.samples([](const Row& row) { return !row.lock.empty(); }), 0U);
}

TEST(Record, FollowsThreadsAndChildrenOffTheCpu) {
  const Process stranger(looping("sleeper", [] { ::usleep(5000); }));
  const Recording recording({"comm == \"sleeper\"", "-g", "--", workload_path, "family"});
  const auto naps = [](const Row& row) { return row.state == State::sleeping && calls(row, "do_nanosleep"); };
  EXPECT_EQ(recording.samples(naps), 10U) << recording;
  EXPECT_GT(recording.weight(naps), 100'000'000U) << recording;
  EXPECT_LT(recording.weight(naps), 2 * recording.summary.at("duration_ns"));
  std::set<std::optional<int>> processes;
  for (const Row& row : recording.rows()) {
    processes.insert(row.pid);
    EXPECT_EQ(row.comm, "sleeper");
    if (naps(row)) {
      EXPECT_EQ(row.stack->front()->function, "__schedule");
    }
  }
  EXPECT_EQ(processes.size(), 2U);
  EXPECT_FALSE(processes.contains(stranger.pid()));
}

TEST(Record, CountsATaskThatSleepsFromBeforeTheStartToPastTheEnd) {
  const Process asleep(looping("asleep", ::pause)), stranger(looping("asleep", ::pause)),
      other(looping("other", ::pause));
  await_name(asleep, "asleep");
  await_name(other, "other");
  const Recording recording({"comm == \"asleep\"", "-g", "-p", formatted("{},{}", asleep.pid(), other.pid()),
                             "--duration", "500ms"});
  ASSERT_EQ(recording.rows().size(), 1U) << recording;
  const Row& row = recording.rows()[0];
  EXPECT_EQ(row.pid, asleep.pid());
  EXPECT_EQ(row.state, State::sleeping);
  EXPECT_TRUE(calls(row, "do_syscall_64")) << recording;
  EXPECT_GE(row.weight, 500'000'000U);
}

TEST(Record, OneThreadsTimeOnAndOffTheCpuAddsUp) {
  const int cpu = ::sched_getcpu();
  const auto spin = [cpu] {
    pin_to_cpu(cpu);
    std::thread([] {
      while (true) asm volatile("");
    }).detach();
    return looping("spinner", [] { asm volatile(""); })();
  };
  const Process spinner{std::function<int()>(spin)};
  await_name(spinner, "spinner");
  constexpr std::uint64_t preemptions = 100;
  const Recording recording(
      {"pid > 0", "-F", "500", "-t", std::to_string(spinner.pid())}, [&](const Process&) {
        const std::uint64_t before = switches_of(spinner.pid(), "nonvoluntary");
        ASSERT_TRUE(
            eventually([&] { return switches_of(spinner.pid(), "nonvoluntary") >= before + preemptions; }));
      });
  const double duration = recording.summary.at("duration_ns");
  EXPECT_EQ(recording.samples([&](const Row& row) { return row.tid != spinner.pid(); }), 0U) << recording;
  EXPECT_GE(recording.samples([](const Row& row) { return row.state == State::preempted; }), preemptions)
      << recording;
  EXPECT_GT(recording.weight([](const Row& row) { return row.state == State::running; }), 0U) << recording;
  EXPECT_LT(recording.profile.metrics[0].weight, 1.2 * duration) << recording;
}

}  // namespace
}  // namespace lockfilter::test
