// Holds of mmap_lock, which tracepoints time on any kernel, and the logic that needs no kernel.
#include "tests/record/holds.hpp"

#include "base/text.hpp"
#include "profile/record/long_holds.hpp"
#include "profile/record/off_cpu.hpp"
#include "tests/support/json.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

const Words protects{"--", workload_path, "protect", "500", "0"};

Words with_workload(Words arguments) {
  arguments.insert(arguments.end(), protects.begin(), protects.end());
  return arguments;
}

TEST(Holds, EachIsOneEventWithTheStackThatTookTheLock) {
  const Recording recording(with_workload({"lock_held(mmap_lock):W", "--holds", "-g"}));
  const auto json = parse_json(run_lockfilter({"report", "-i", recording.path, "--format", "json"}).out);
  std::uint64_t flips = 0;
  for (const auto& site : json["events"].back()["holds"]) {
    if (site["stack"].dump().find("workload::flip") == std::string::npos) continue;
    EXPECT_EQ(site["lock"], "mmap_lock");
    EXPECT_THAT(site["stack"][0].get<std::string>(), HasSubstr("mprotect"));
    flips += site["count"].get<std::uint64_t>();
  }
  EXPECT_EQ(flips, 1000U) << recording;
  EXPECT_EQ(recording.summary.at("lost"), 0U);

  const Outcome script = run({"perf", "script", "-i", recording.path});
  EXPECT_THAT(script.out,
              ContainsRegex("hold: lock_name=mmap_lock holder_state=running ns=[0-9]+ waited=no open=0"));
  EXPECT_EQ(script.err, "");
}

TEST(Holds, OverKeepsNothingOfShortOnes) {
  // Filling the workload's memory is one hold, of thousands of page faults.
  const Recording recording(with_workload({"lock_held(mmap_lock)", "--over", "1ms", "-g"}));
  const Timeline timeline(recording);
  timeline.expect_only_holds_over(1'000'000);
  EXPECT_GT(recording.samples(in("__mm_populate")), 0U) << recording;
  EXPECT_LT(timeline.holds.size(), 500U) << recording;
}

TEST(Holds, HeldForKeepsOnlyTheLatePartOfAHold) {
  constexpr std::uint64_t threshold = 500'000;
  const Recording recording(with_workload({"held_for(mmap_lock) > 500us", "--holds", "-F", "20000"}));
  const Timeline timeline(recording);
  for (const Timeline::Stretch& hold : timeline.holds) EXPECT_GT(hold.length, threshold);
  ASSERT_FALSE(timeline.samples.empty()) << recording;
  for (const Timeline::Stretch& sample : timeline.samples) {
    // The lock is still held while the end of its hold is being sent, so a sample may come just after that.
    const auto next = std::ranges::upper_bound(timeline.holds, sample.start, {}, &Timeline::Stretch::start);
    ASSERT_NE(next, timeline.holds.begin());
    EXPECT_GT(sample.start, next[-1].start + threshold);
  }
}

TEST(Holds, AFieldThatSaysWhoRulesOutOthersHolds) {
  const auto holds = [](const std::string& test) {
    return Recording(with_workload({"lock_held(mmap_lock):W && " + test, "--holds"})).summary.at("holds");
  };
  EXPECT_EQ(holds("comm == other"), 0U);
  EXPECT_GE(holds("comm == record_workload && reclaim == global"), 1000U);
}

TEST(Holds, WhatCannotBeTimedIsRefused) {
  const Scratch scratch;
  const auto refusal = [&](const std::string& filter, const std::string& over) {
    const Outcome outcome = run_lockfilter({"record", filter, "--over", over, "-o", scratch.path("out"), "-p",
                                            std::to_string(::getpid()), "--duration", "1s"});
    return formatted("{} {}", outcome.status, outcome.err);
  };
  EXPECT_THAT(refusal("cpu == 0 && !lock_held(mmap_lock)", "1ms"), ContainsRegex("^2 .*names no lock"));
  EXPECT_THAT(refusal("lock_held(mmap_lock)", "20"), ContainsRegex("^2 .*--over: '20' is not a duration"));
  EXPECT_THAT(refusal("lock_held(rcu)", "1ms"), ContainsRegex("^4 .*cannot be timed.*add :W"));
  EXPECT_FALSE(try_read_file(scratch.path("out")));
}

TEST(LongHolds, PassOnInOrderWhatFellInThemAndNothingElse) {
  std::vector<std::uint64_t> written;
  record::LongHolds holds(100, [&](const record::KeptSample& kept) { written.push_back(kept.sample.time); });
  const auto sample = [&](std::uint32_t task, std::uint64_t time) {
    holds.add({.sample = {.time = time}, .task = task}, time);
  };
  sample(1, 10);  // In a hold that stays open.
  sample(2, 20);  // In a short one.
  sample(2, 40);
  sample(3, 50);  // Beside another task's long one.
  sample(2, 130);
  holds.note(2, 30, 135);
  EXPECT_THAT(written, ElementsAre());
  EXPECT_FALSE(holds.is_due(109));
  EXPECT_TRUE(holds.is_due(110));

  holds.note(1, 5, 140);
  holds.settle(140);
  EXPECT_THAT(written, ElementsAre(10, 40));
  holds.settle(150);
  EXPECT_THAT(written, ElementsAre(10, 40, 130));
  EXPECT_FALSE(holds.is_due(1000));
}

TEST(Holds, AnIntervalCountsOnlyWhileTheLengthFits) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> written;
  record::OffCpuIntervals intervals(
      [&](const record::KeptSample& kept) { written.emplace_back(kept.sample.time, kept.sample.period); });
  const auto sleeps = [&](std::uint64_t from, std::uint64_t until) {
    intervals.leave(
        1,
        {.sample = {.time = 1000, .hold = {.state = report::State::sleeping}}, .from = from, .until = until});
    intervals.resume(1, 5000);
  };
  sleeps(3000, 0);
  sleeps(6000, 0);
  sleeps(900, 1500);
  EXPECT_EQ(written, (decltype(written){{5000, 2000}, {1500, 500}}));
}

}  // namespace
}  // namespace lockfilter::test
