// The world changes under a command, or gives it too little. It still ends in order, and says what happened.
#include <csignal>
#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"

namespace lockfilter::test {
namespace {

const std::string writer = "lock_held(mmap_lock):W";

/// `text` finds lockfilter in $0 and the workload in $1. It runs in a folder of its own.
Outcome bash(const std::string& text) {
  const Scratch scratch;
  return run({"env", "-C", scratch.path(), "bash", "-c", text, lockfilter_path, workload_path});
}

TEST(NativeEndings, ATargetThatExitsAtOnce) {
  EXPECT_EQ(Recording({writer, "-g", "--", "false"}).outcome.status, 1);
  EXPECT_EQ(bash("$0 blame -- false").status, 1);
  EXPECT_THAT(bash("$0 run 'cpu >= 0' -- perf record -q -N -e faults -- true").err, Says("seen ", "kept "));

  // It has ended, but its parent has yet to notice.
  const Process zombie(Words{"true"});
  const std::string pid = std::to_string(zombie.pid());
  ASSERT_TRUE(eventually([&] { return run({"ps", "-o", "state=", pid}).out == "Z\n"; }));
  const Recording empty({writer, "-p", pid});
  EXPECT_EQ(empty.outcome.status, 0) << empty;
  EXPECT_EQ(empty.profile.samples, 0);
  EXPECT_THAT(run_lockfilter({"blame", "-p", pid}).out, Says("no waits"));
  EXPECT_THAT(run_lockfilter({"attach", writer, "--perf-pid", pid}).err, Says("has no perf events"));
}

TEST(NativeEndings, AClosedPipe) {
  // Descriptor 3 is a pipe whose reader has gone.
  const std::string closed = "exec 3> >(true); wait $!; ";
  const Outcome blame = bash(closed + "$0 blame -- true >&3");
  EXPECT_EQ(blame.status, 125);
  EXPECT_THAT(blame.err, Says("cannot write the output: Broken pipe"));

  const Outcome report = bash(closed + "$0 record 'cpu >= 0' -e faults -- true 2>&3 && $0 report >&3");
  EXPECT_EQ(report.status, 128 + SIGPIPE);
  EXPECT_EQ(report.err, "");

  // To die of a warning would leave perf unfiltered.
  const Outcome filtered = bash(closed +
                                "$0 run 'comm == \"true\" || context == hardirq' -- perf record -q -N -e "
                                "faults/period=1/,cpu-clock -- env true 2>&3 && "
                                "perf script -F comm,event | awk '/faults/ { print $1 }' | sort -u");
  EXPECT_EQ(filtered.out, "true\n") << filtered;
}

TEST(NativeEndings, ClosedStandardStreams) {
  const Outcome outcome = bash("$0 record 'cpu >= 0' -e faults -- true <&- >&- 2>&- && $0 report --by comm");
  EXPECT_THAT(outcome.out, testing::ContainsRegex("100.0%.* true")) << outcome;
  EXPECT_THAT(bash("$0 compile 'cpu == 0' >&-").err, Says("cannot write the output"));
}

/// Raises the limit until `command` works. Until then it must say what it lacks.
void expect_right_or_refused(const std::string& command, const std::string& pattern) {
  for (int limit = 4; limit < 10'000; limit += 1 + limit / 10) {
    const Outcome outcome = bash(formatted("prlimit --nofile={} $0 {}", limit, command));
    if (outcome.status == 0) {
      EXPECT_GT(limit, 4) << command;
      EXPECT_THAT(outcome.out, testing::ContainsRegex(pattern)) << limit << ": " << outcome;
      return;
    }
    if (outcome.err.find("error while loading shared libraries") != std::string::npos) continue;
    ASSERT_THAT(outcome.status, testing::AnyOf(1, 125)) << limit << ": " << outcome;
    ASSERT_THAT(outcome.err, Says("Too many open files", "ulimit -n")) << limit;
  }
  ADD_FAILURE() << "it never worked: " << command;
}

TEST(NativeEndings, FewDescriptors) {
  expect_right_or_refused("compile 'lock_held(cgroup_mutex)'", "cgroup_mutex +mutex .* call-site");
  expect_right_or_refused("blame -- true", "wait");
  expect_right_or_refused(
      formatted("record '{}' -g -- $1 protect 200 0 && $0 report --format folded", writer),
      "main;[^\n]*workload::flip");
}

TEST(GuestEndings, ACpuGoesAndComes) {
  const auto switch_cpu = [](const char* online) {
    EXPECT_EQ(bash(formatted("echo {} >/sys/devices/system/cpu/cpu1/online", online)).err, "");
  };
  // A tracepoint fires on a CPU that has just come back, though its clock and its ring are gone.
  const Scratch scratch;
  const std::string path = scratch.path("data");
  switch_cpu("0");
  Process record(Words{lockfilter_path, "record", writer + " && cpu == 1", "-a", "-e", "cpu-clock", "-e",
                       "mmap_lock:mmap_lock_acquire_returned", "-F", "500", "-o", path});
  ASSERT_TRUE(record.await_err("lockfilter: recording")) << record.err();
  const auto sampled_tasks = [&] {
    return run_lockfilter({"report", "-i", path, "-e", "cpu-clock", "--by", "comm"}).out;
  };
  for (const std::string name : {"arrived", "recovered"}) {
    switch_cpu("0");
    switch_cpu("1");
    std::filesystem::copy_file(workload_path, scratch.path(name));
    EXPECT_TRUE(eventually([&] {
      run({"taskset", "-c", "1", scratch.path(name), "protect", "20", "0"});
      return sampled_tasks().find(name) != std::string::npos;
    })) << name;
  }
  record.signal(SIGTERM);
  const Outcome outcome = record.wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, Says("CPU 1", "is missing"));
  EXPECT_THAT(outcome.err, testing::Not(Says("full ring buffer")));
  EXPECT_THAT(outcome.err, testing::AnyOf(Says(" 0 lost"), Says("lost on a CPU that had been offline")));
  EXPECT_THAT(sampled_tasks(), Says("arrived", "recovered"));
}

}  // namespace
}  // namespace lockfilter::test
