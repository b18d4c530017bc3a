// Which waits make one incident, and when that is saved. Times are in milliseconds.
#include "stalls/incidents/grouping.hpp"
#include "base/vectors.hpp"
#include "stalls/incidents/storm_meter.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

class Grouping : public Replay {
 protected:
  /// As watch would have it: the waiter's wait is sampled from `seen` on, and `holder` is found asleep if
  /// there is one.
  ExplainedWait explained(Tid waiter, lf_lock_id lock, std::uint64_t begin, std::uint64_t end,
                          std::optional<Tid> holder, bool is_over = true, std::uint64_t seen = 0) {
    attributor.emplace(*this, true);
    seen = std::max(seen, begin);
    for (std::uint64_t time = seen + 1; holder && time <= end; ++time) {
      lf_lock_sample found = owner(lock, time, *holder, LF_SLEEPING);
      found.holder.started = found.holder.process_started = holder_started;
      attributor->add(found);
    }
    if (holder) attributor->add(interval(*holder, begin, end, "read"));
    lf_wait_total total = wait(lock, begin, end);
    total.waiter = task(waiter);
    ExplainedWait result = explain_each({&total, 1}, *attributor, *this, {seen * ms}).at(0);
    result.is_over = is_over;
    return result;
  }

  std::vector<IncidentVersion> due_at(std::uint64_t time) { return incidents.take_due(time * ms); }

  static constexpr lf_lock_id other_mutex{mutex.address + 0x1000, LF_MUTEX};
  Incidents incidents{250 * ms};
  std::uint64_t holder_started = 0;
};

TEST_F(Grouping, WaitsWithOneRootAreOneIncidentOnceNoMoreCanJoin) {
  incidents.add(explained(victim, mutex, 1000, 1400, a));
  incidents.add(explained(c, other_mutex, 1100, 1450, a));
  EXPECT_TRUE(due_at(1700).empty());
  const std::vector<IncidentVersion> due = due_at(2000);
  ASSERT_EQ(due.size(), 1);
  EXPECT_FALSE(due[0].report.incident.is_ongoing);
  EXPECT_EQ(due[0].report.incident.root.value().comm, "a");
  EXPECT_EQ(due[0].report.incident.victims, 2);
  EXPECT_EQ(due[0].report.duration_ns, 450 * ms);
  EXPECT_EQ(due[0].report.wait_ns, 750 * ms);
  EXPECT_EQ(incidents.count(), 0);
}

TEST_F(Grouping, AWaitThatIsReportedWholeAfterItsSleepHasBeenSavedCountsOnce) {
  incidents.add(explained(victim, mutex, 1200, 1500, a, /*is_over=*/false));
  incidents.end(victim);
  EXPECT_EQ(due_at(2000).at(0).report.incident.stalled_ns, 300 * ms);
  incidents.add(explained(victim, mutex, 1000, 1520, a));
  const Incident incident = due_at(4000).at(0).report.incident;
  EXPECT_EQ(std::tuple(incident.repeats, incident.stalled_ns, incident.longest_ns),
            std::tuple(1, 520 * ms, 520 * ms));
}

TEST_F(Grouping, AStandInIsAWaitOfItsOwnUnlessThatWaitIsKnown) {
  incidents.add(explained(victim, mutex, 1400, 1700, a, /*is_over=*/false));
  incidents.add_stand_in(explained(victim, mutex, 1410, 1690, {}));
  EXPECT_EQ(incidents.count(), 1);
  incidents.add_stand_in(explained(victim, other_mutex, 1000, 1300, {}));
  // The hooks may tell of it later.
  incidents.add(explained(victim, mutex, 1400, 1800, a));
  incidents.add(explained(victim, other_mutex, 1000, 1310, {}));
  EXPECT_THAT(transformed(due_at(4000), [](const auto& each) { return each.report.incident.stalled_ns; }),
              testing::UnorderedElementsAre(300 * ms, 400 * ms));
}

TEST_F(Grouping, AStandInAddsOnlyWhatWasNotCounted) {
  incidents.add(explained(victim, mutex, 1000, 1500, a, /*is_over=*/false));
  incidents.end(victim);
  incidents.add_stand_in(explained(victim, mutex, 1000, 1700, {}));
  EXPECT_EQ(due_at(4000).at(0).report.wait_ns, 700 * ms);
}

TEST_F(Grouping, TheClassOfAStaticLockIsItsVariable) {
  static_name = "locks[3]";
  incidents.add(explained(victim, mutex, 1000, 1400, a));
  EXPECT_EQ(due_at(3000).at(0).report.incident.lock_class, "locks");
}

TEST_F(Grouping, AnotherRootOrAnotherTimeIsAnotherIncident) {
  incidents.add(explained(victim, mutex, 1000, 1400, a));
  incidents.add(explained(c, other_mutex, 1000, 1400, b));
  incidents.add(explained(victim, mutex, 11'500, 11'800, a));
  EXPECT_EQ(due_at(13'000).size(), 3);
}

TEST_F(Grouping, RepeatsWithinTenSecondsAreOneIncidentThatCountsEachOnce) {
  std::uint64_t stalls = 0, waited_ns = 0;
  IncidentVersion last;
  for (std::uint64_t begin = 1000; begin < 2'000'000; begin += 5000) {
    incidents.add(explained(victim, mutex, begin, begin + 4, a));
    last = due_at(begin + 1000).at(0);
    stalls += last.new_stalls;
    waited_ns += last.waited_ns.at("/");
  }
  const Incident& incident = last.report.incident;
  EXPECT_EQ(std::tuple(last.number, stalls, incident.repeats, waited_ns), std::tuple(1, 400, 400, 1600 * ms));
  EXPECT_EQ(std::tuple(incident.stalled_ns, incident.longest_ns), std::tuple(1600 * ms, 4 * ms));
  EXPECT_EQ(last.report.locks.at(0).waits, 400);
  EXPECT_EQ(blamed(last.report.locks.at(0)), (Blamed{{"a sleeping in read by owner", 1600}}));
}

TEST_F(Grouping, AWaitThatGoesOnFromTheLastIsNoRepeatHoweverLateItIsExplained) {
  incidents.add(explained(victim, mutex, 1000, 1300, a));
  EXPECT_EQ(due_at(2000).at(0).new_stalls, 1);
  incidents.add(explained(victim, mutex, 1301, 1801, a));
  const IncidentVersion last = due_at(4000).at(0);
  EXPECT_EQ(std::tuple(last.new_stalls, last.report.incident.repeats, last.report.incident.longest_ns),
            std::tuple(0, 1, 800 * ms));
}

class Storms : public Grouping {
 protected:
  /// Runs watch until then, while the victim loses that share of its time. Returns for how long it had hooks.
  std::uint64_t run_until(std::uint64_t end, double share) {
    std::uint64_t hooked = 0;
    for (; now < end; now += 500) {
      if (share > 0.3) meter.suspect(victim, now * ms);
      if (meter.wants_hooks(now * ms)) {
        hooked += 500;
        std::vector<ExplainedWait> sums(share > 0 ? 1 : 0, explained(victim, mutex, now + 490, now + 500, a));
        for (ExplainedWait& each : sums)
          each.sum = {100, static_cast<std::uint64_t>(share * 500 * ms), 5 * ms};
        for (ExplainedWait& each : meter.add(sums, now * ms, (now + 500) * ms)) incidents.add(each);
      }
      std::ranges::move(due_at(now + 500), std::back_inserter(versions));
    }
    return hooked;
  }

  StormMeter meter{0.5};
  std::uint64_t now = 10'000;
  std::vector<IncidentVersion> versions;
};

TEST_F(Storms, OneIsOneIncidentForAsLongAsItLastsAndIsMeasuredOnlyNowAndThen) {
  EXPECT_LT(run_until(610'000, 0.8), 130'000);
  run_until(640'000, 0);
  for (const IncidentVersion& version : versions)
    EXPECT_TRUE(version.number == 1 && !version.is_hang && version.report.incident.is_storm);
  const Report& last = versions.back().report;
  EXPECT_FALSE(last.incident.is_ongoing);
  EXPECT_NEAR(last.duration_ns, 600'000 * ms, 5000 * ms);
  EXPECT_NEAR(last.wait_ns, 0.8 * last.duration_ns, 1000 * ms);
  EXPECT_EQ(run_until(700'000, 0), 0);
}

TEST_F(Storms, ATaskBelowTheShareIsNoneAndIsSeldomMeasuredAgain) {
  EXPECT_LT(run_until(610'000, 0.4), 30'000);
  EXPECT_TRUE(versions.empty());
  run_until(645'000, 0.6);
  EXPECT_FALSE(versions.empty());
}

TEST_F(Grouping, ARootThatComesToLightLateJoinsTwo) {
  incidents.add(explained(victim, mutex, 1000, 1300, std::nullopt, false));
  incidents.add(explained(c, other_mutex, 1000, 1300, std::nullopt, false));
  EXPECT_EQ(incidents.count(), 2);
  incidents.add(explained(victim, mutex, 1000, 1400, a));
  incidents.add(explained(c, other_mutex, 1000, 1400, a));
  const std::vector<IncidentVersion> due = due_at(3000);
  ASSERT_EQ(due.size(), 1);
  EXPECT_EQ(due[0].report.wait_ns, 800 * ms);
}

TEST_F(Grouping, TwoThatAreJoinedKeepTheLossesAndWarningsOfBothOnce) {
  incidents.add(explained(victim, mutex, 1000, 1300, std::nullopt, false));
  incidents.add_losses({.lost_samples = 3});
  incidents.add_warning("early");
  incidents.add(explained(c, other_mutex, 1000, 1300, std::nullopt, false));
  incidents.add_losses({.lost_samples = 4});
  incidents.add_warning("late");
  incidents.add(explained(victim, mutex, 1000, 1400, a));
  incidents.add(explained(c, other_mutex, 1000, 1400, a));
  const std::vector<IncidentVersion> due = due_at(3000);
  ASSERT_EQ(due.size(), 1);
  EXPECT_EQ(due[0].report.losses.lost_samples, 7);
  EXPECT_THAT(due[0].report.warnings, testing::UnorderedElementsAre("early", "late"));
}

TEST_F(Grouping, WhatWasSeenStandsForAtMostTwiceItsLength) {
  incidents.add(explained(victim, mutex, 1000, 1400, a, true, 1300));
  const IncidentVersion incident = due_at(3000).at(0);
  EXPECT_EQ(blamed(incident.report.locks.at(0)),
            (Blamed{{"a sleeping in read by owner", 200}, {"unknown", 200}}));
  ASSERT_EQ(incident.report.lanes.size(), 2);
  EXPECT_EQ(incident.report.lanes[0].stretches.at(0).begin, 0);
  EXPECT_EQ(incident.report.lanes[1].stretches.at(0).begin, 300 * ms);
}

TEST_F(Grouping, ThreeHoldersWithOneNumberAreThreeIncidents) {
  for (std::uint64_t turn = 0; turn < 3; ++turn) {
    holder_started = turn + 1;
    incidents.add(explained(victim, {mutex.address + turn * 0x1000, LF_MUTEX}, 1000 + 300 * turn,
                            1300 + 300 * turn, a));
  }
  EXPECT_EQ(due_at(3000).size(), 3);
}

TEST_F(Grouping, EachOfManyLateWaitsForOneLockHasItsOwnHolderOrNone) {
  attributor.emplace(*this, true);
  std::vector<lf_wait_total> waits;
  constexpr std::uint32_t turns = 80;
  for (std::uint32_t turn = 0; turn < turns; ++turn) {
    const auto holder = static_cast<Tid>(1000 + turn);
    const std::uint64_t begin = 10 * turn + 10, end = begin + 9;
    for (std::uint64_t time = begin + 1; time <= end; ++time)
      attributor->add(owner(mutex, time, holder, LF_SLEEPING));
    attributor->add(interval(holder, begin, end, "read"));
    waits.push_back(wait(mutex, begin, end));
  }
  std::size_t named = 0;
  for (const ExplainedWait& each : explain_each(waits, *attributor, *this, {})) {
    for (const Holder& holder : each.explanation->lock->holders) {
      EXPECT_EQ(holder.task.tid, 1000 + each.began / ms / 10 - 1);
      ++named;
    }
  }
  EXPECT_GE(named, 64U);
}

TEST_F(Grouping, AHangIsSavedEverLessOftenAndKeepsItsBestExplanation) {
  incidents.add(explained(victim, mutex, 0, 300, a, false));
  std::vector<std::uint64_t> versions;
  for (std::uint64_t time = 500; time <= 10'000; time += 500) {
    incidents.extend(victim, time * ms);
    for (const IncidentVersion& incident : due_at(time)) {
      EXPECT_EQ(incident.new_stalls, versions.empty() ? 1 : 0);
      EXPECT_TRUE(incident.report.incident.is_ongoing);
      versions.push_back(incident.report.duration_ns / ms);
    }
  }
  EXPECT_THAT(versions, testing::ElementsAre(1000, 2000, 3000, 4500, 7000));
  incidents.add(explained(victim, mutex, 0, 10'100, std::nullopt));
  const IncidentVersion last = due_at(11'000).at(0);
  EXPECT_TRUE(!last.report.incident.is_ongoing && last.number == 1);
  EXPECT_EQ(last.report.incident.root.value().comm, "a");
  EXPECT_EQ(last.report.locks.at(0).longest_ns, 10'100 * ms);
}

}  // namespace
}  // namespace lockfilter::stalls
