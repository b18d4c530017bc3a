// The file, the pipe, the losses and the refusals of record. Many run perf, which is too slow in a guest.
#include <poll.h>

#include <csignal>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "profile/record/off_cpu.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

using report::Row;
using report::State;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;

const std::string holder = "lock_held(mmap_lock):W";
const std::string sample_in_perf_script =
    "record_workload [^\n]* cpu-clock: lock_name=mmap_lock holder_state=running";

/// `script` finds lockfilter in $0, the workload in $1, the filter in $2 and a file to write in $3.
Outcome shell(const std::string& script, const std::string& path = "") {
  return run({"bash", "-c", script, lockfilter_path, workload_path, holder, path});
}

std::size_t samples_in_perf_script(const std::string& path) {
  const Outcome script = run({"perf", "script", "-G", "-F", "time", "-i", path});
  EXPECT_EQ(script.status, 0) << script.err;
  return split(script.out, '\n').size();
}

TEST(Record, StockPerfShowsSymbolsAndLocks) {
  const Recording recording({holder, "-g", "--", workload_path, "protect", "1000", "0"});
  const Outcome script = run({"perf", "script", "-i", recording.path});
  EXPECT_THAT(script.out, ContainsRegex(sample_in_perf_script));
  EXPECT_THAT(script.out, testing::AllOf(HasSubstr(" change_protection"), HasSubstr(" workload::flip")));
  EXPECT_EQ(script.err, "");
  EXPECT_EQ(script.status, 0);
  EXPECT_EQ(samples_in_perf_script(recording.path), recording.profile.samples);
  const Outcome report = run({"perf", "report", "--stdio", "--no-children", "-g", "none", "-s",
                              "lock_name,sym", "-i", recording.path});
  EXPECT_THAT(report.out, ContainsRegex("mmap_lock +\\[k\\] change_protection")) << report.err;
  EXPECT_EQ(report.status, 0);
}

TEST(Record, APipeCarriesTheRecordingAndNotTheCommandsOutput) {
  const std::string record = "$0 record $2 -g -o - -- sh -c 'echo noise; exec $0 protect 500 0' $1";
  const Outcome ours = shell(record + " | $0 report -i - --format folded");
  EXPECT_THAT(ours.out,
              ContainsRegex("mmap_lock;record_workload;running;[^\n]*workload::flip[^\n]*;change_protection"))
      << ours.err;
  EXPECT_THAT(ours.err, HasSubstr("noise"));
  const Outcome perfs = shell(record + " | perf script -i -");
  EXPECT_THAT(perfs.out, testing::AllOf(ContainsRegex(sample_in_perf_script), HasSubstr(" workload::flip")))
      << perfs.err;
}

TEST(Record, AKilledRecordingIsReadable) {
  const Process busy(Words{workload_path, "protect", "1000000000", "0"});
  const Recording recording({holder, "-g", "-p", std::to_string(busy.pid())}, [](const Process& recorder) {
    const int worker = children_of(recorder.pid()).at(0);
    const Fd pidfd = open_process(worker);
    const auto written = [&] { return read_file(formatted("/proc/{}/io", worker)); };
    const auto bytes = [&] { return parse_unsigned(trim(split(split(written(), '\n').at(1), ':').at(1))); };
    eventually([&, at_start = bytes().value()] { return bytes() > at_start + 50'000; });
    recorder.signal(SIGKILL);
    pollfd end{pidfd.get(), POLLIN};
    ASSERT_EQ(::poll(&end, 1, 120'000), 1);
  });
  EXPECT_GT(recording.samples(in("change_protection")), 0U) << recording;
  EXPECT_THAT(recording.profile.warnings, Contains(HasSubstr("truncated")));
  EXPECT_EQ(samples_in_perf_script(recording.path), recording.profile.samples);
}

TEST(Record, AFullDiskOrAClosedPipeEndsWithAnError) {
  const Scratch scratch;
  const std::string path = scratch.path("perf.data");
  const Outcome full = shell("ulimit -f 64; $0 record $2 -g -o $3 -- $1 protect 1000000000 0", path);
  EXPECT_EQ(full.status, 125);
  EXPECT_THAT(full.err, HasSubstr("cannot write " + path));
  EXPECT_GT(samples_in_perf_script(path), 100U);
  const Outcome closed = shell("$0 record $2 -o - -- $1 protect 1000000000 0 | head -c 1");
  EXPECT_THAT(closed.err, HasSubstr("cannot write standard output: Broken pipe"));
}

TEST(Record, EverySampleIsWrittenOrCountedAsLost) {
  const Recording recording({"pid > 0", "--call-graph", "fp", "-m", "1", "-e", "faults", "--", "sh", "-c",
                             "kill -STOP $PPID; $0 protect 1 0; kill -CONT $PPID", workload_path});
  const auto& summary = recording.summary;
  EXPECT_GT(summary.at("lost"), 0U);
  EXPECT_GT(summary.at("lost_task_records"), 0U);
  EXPECT_EQ(summary.at("seen"), recording.profile.samples + summary.at("lost"));
  EXPECT_EQ(recording.profile.lost, summary.at("lost"));
  EXPECT_THAT(recording.profile.warnings, Contains(HasSubstr("lost to a full ring")));
}

TEST(Record, TheCommandsStatusPassesThroughUnlessWeEndIt) {
  EXPECT_EQ(Recording({holder, "--", "sh", "-c", "exit 7"}).outcome.status, 7);
  EXPECT_EQ(Recording({holder, "--duration", "50ms", "--", "sleep", "1000"}).outcome.status, 0);
}

TEST(Record, ARefusalNamesItsCauseAndLeavesTheOldRecording) {
  const Scratch scratch;
  const std::string path = scratch.write("perf.data", "earlier"), self = std::to_string(::getpid());
  const std::pair<Words, std::string> cases[] = {
      {{holder}, "nothing to record"},
      {{holder, "-p", "4194305"}, "there is no process 4194305"},
      {{holder, "-p", "12x"}, "-p: '12x' is not a number"},
      {{holder, "-p", self, "-e", "cpu-clok"}, "did you mean cpu-clock"},
      {{holder, "-p", self, "-C", "8000"}, "CPU 8000 is not online"},
      {{holder, "-p", self, "-F", "9", "-c", "9"}, "-F and -c"},
      {{holder, "-p", self, "-m", "1T"}, "-m: '1T'"},
      {{"gfp_flags & 1", "-p", self}, "gfp_flags"}};
  for (auto [words, message] : cases) {
    words.insert(words.begin(), {"record", "-o", path});
    const Outcome outcome = run_lockfilter(words);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(read_file(path), "earlier");
}

TEST(Record, RecordingEndsWithItsProcessAndTheChildrenOfThat) {
  const Scratch scratch;
  const std::string go = scratch.path("go");
  Process parent(Words{"sh", "-c", "until [ -e $1 ]; do sleep 0.01; done; $0 family &", workload_path, go});
  const Recording recording({"comm == \"sleeper\"", "-g", "-p", std::to_string(parent.pid())},
                            [&](const Process& recorder) {
                              scratch.write("go", "");
                              EXPECT_TRUE(eventually([&] { return !recorder.out().empty(); }));
                            });
  EXPECT_EQ(recording.samples(
                [](const Row& row) { return row.state == State::sleeping && calls(row, "do_nanosleep"); }),
            10U)
      << recording;
}

TEST(Record, SeveralEventsAreToldApart) {
  const Recording recording(
      {"pid > 0", "-e", "minor-faults,cpu-clock", "--", workload_path, "protect", "20", "1000000"});
  ASSERT_EQ(recording.profile.metrics.size(), 2U) << recording;
  const report::Metric &faults = recording.profile.metrics[0], &time = recording.profile.metrics[1];
  EXPECT_EQ(faults.name, "minor-faults");
  EXPECT_EQ(faults.weight, faults.samples);
  EXPECT_TRUE(time.name.starts_with("cpu-clock") && time.is_time);
  EXPECT_GT(time.weight, 1000 * time.samples);
}

TEST(Record, AnIntervalThatAwaitsAWaiterCountsFromWhenOneComes) {
  std::vector<std::uint64_t> lengths;
  record::OffCpuIntervals intervals(
      [&](const record::KeptSample& kept) { lengths.push_back(kept.sample.period); });
  for (const std::uint32_t task : {1, 2, 3, 4})
    intervals.leave(
        task, {.sample = {.time = 1000, .hold = {.state = State::sleeping}}, .lock_without_waiter = task});
  intervals.resume(1, 5000, 4000);
  intervals.resume(2, 5000, 0);
  intervals.finish(
      8000, [](std::uint32_t) { return true; }, [](std::uint64_t lock) { return lock == 3 ? 6000 : 0; });
  EXPECT_THAT(lengths, testing::ElementsAre(1000, 2000));
  EXPECT_EQ(intervals.dropped(), 0U);
}

TEST(Record, AWaitForTheCpuIsThrottledForAsLongAsItsCgroupWas) {
  std::vector<std::pair<State, std::uint64_t>> written;
  record::OffCpuIntervals intervals([&](const record::KeptSample& kept) {
    written.emplace_back(kept.sample.hold.state, kept.sample.period);
  });
  constexpr std::uint64_t ms = 1'000'000, clock = 7ULL << 32, other_clock = 90ULL << 32;
  for (const std::uint32_t task : {1, 2})
    intervals.leave(task,
                    {.sample = {.time = ms, .hold = {.state = State::preempted}}, .throttle_clock = clock});
  intervals.leave(3, {{.time = ms, .hold = {.state = State::sleeping}}});
  intervals.resume(1, 101 * ms, 0, clock + 90 * ms);
  intervals.resume(2, 101 * ms, 0, other_clock);
  intervals.wake(3, 51 * ms, State::preempted, clock);
  intervals.resume(3, 101 * ms, 0, clock + 45 * ms);
  EXPECT_EQ(written, (decltype(written){{State::preempted, 10 * ms},
                                        {State::throttled, 90 * ms},
                                        {State::preempted, 100 * ms},
                                        {State::sleeping, 50 * ms},
                                        {State::preempted, 5 * ms},
                                        {State::throttled, 45 * ms}}));
}

TEST(Record, AnIntervalWhoseEndTheKernelSkippedEndsWhereTheCpuTimeSinceBegan) {
  std::vector<std::uint64_t> lengths;
  record::OffCpuIntervals intervals(
      [&](const record::KeptSample& kept) { lengths.push_back(kept.sample.period); });
  const auto sleeps = [&](std::uint32_t task, std::uint64_t cpu_time) {
    intervals.leave(task, {{.time = 1000, .period = cpu_time, .hold = {.state = State::sleeping}}});
  };
  sleeps(1, 70'000);
  sleeps(2, 0);
  for (const std::uint32_t task : {1, 2}) intervals.resume_unseen(task, 9000, 0, 73'000);
  EXPECT_THAT(lengths, testing::ElementsAre(5000));
  EXPECT_EQ(intervals.dropped(), 1U);
}

TEST(Record, AnIntervalIsSplitAtALongWaitForTheCpuAndDroppedIfItsEndIsLost) {
  std::vector<std::pair<State, std::uint64_t>> written;
  record::OffCpuIntervals intervals([&](const record::KeptSample& kept) {
    written.emplace_back(kept.sample.hold.state, kept.sample.period);
  });
  const auto sleeps = [&](std::uint32_t task) {
    intervals.leave(task, {{.time = 1000, .hold = {.state = State::sleeping}}});
  };
  for (const std::uint32_t task : {1, 2, 3, 3, 4}) sleeps(task);
  intervals.wake(1, 5000, State::throttled);
  intervals.resume(1, 9'005'000);
  intervals.wake(2, 5000, State::preempted);
  intervals.resume(2, 6000);
  intervals.finish(
      8000, [](std::uint32_t task) { return task == 3; }, [](std::uint64_t) { return 0; });
  EXPECT_EQ(written, (decltype(written){{State::sleeping, 4000},
                                        {State::throttled, 9'000'000},
                                        {State::sleeping, 5000},
                                        {State::sleeping, 7000}}));
  EXPECT_EQ(intervals.dropped(), 2U);
}

}  // namespace
}  // namespace lockfilter::test
