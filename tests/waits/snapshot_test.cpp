#include <gmock/gmock.h>

#include <random>

#include "stalls/output/text.hpp"

namespace lockfilter::stalls {
namespace {

constexpr int nobody = -1;

/// Task N is named tN, has waited N + 1 seconds, and waits for a mutex that task next[N] holds.
Snapshot snapshot_of(const std::vector<int>& next) {
  Snapshot snapshot;
  for (const int holder : next) {
    const auto number = static_cast<std::uint32_t>(snapshot.entries.size());
    Snapshot::Entry& entry = snapshot.entries.emplace_back();
    entry.link.task = {.comm = formatted("t{}", number),
                       .pid = number,
                       .tid = number,
                       .process_comm = formatted("t{}", number)};
    entry.link.state = State::sleeping;
    entry.link.cause = Cause::timer;
    entry.link.off_cpu_ns = (number + 1) * 1'000'000'000ULL;
    entry.is_victim = holder != nobody;
    if (holder == nobody) continue;
    entry.next = {static_cast<std::size_t>(holder)};
    entry.link.wait_for({.static_name = formatted("lock{}", holder)}, false);
  }
  return snapshot;
}

std::vector<Stuck> stuck_in(const Snapshot& snapshot) {
  return find_stuck(std::make_shared<Snapshot>(snapshot));
}

std::string text_of(const Snapshot& snapshot) {
  return stalls::text_of({.command = Report::Command::why, .stuck = stuck_in(snapshot)}, {});
}

TEST(Roots, ComeFirstWithTheirVictimsBelowThem) {
  EXPECT_EQ(text_of(snapshot_of({nobody, 0, 1, 0, nobody, 4})), R"(3 tasks are stuck, for up to 4.00 s
  t0[0]  asleep for 1.00 s
    timer      (no stack)
    holds lock0
      t1[1]  asleep for 2.00 s
        holds lock1
          t2[2]  asleep for 3.00 s
      t3[3]  asleep for 4.00 s
cause: t0 holds lock0, and sleeps on a timer

1 task is stuck, for 6.00 s
  t4[4]  asleep for 5.00 s
    timer      (no stack)
    holds lock4
      t5[5]  asleep for 6.00 s
cause: t4 holds lock4, and sleeps on a timer
)");
}

TEST(Roots, AGuessInTheMiddleOfAChainMakesItsCauseAGuessEvenIfItIsLeftOut) {
  Snapshot snapshot = snapshot_of({nobody, 0, 1, 2, 3, 4, 5, 6});
  EXPECT_FALSE(snapshot.chain_from(7, 4).has_guess());
  snapshot.entries[4].evidence = LF_BY_STACK;
  EXPECT_TRUE(snapshot.chain_from(7, 4).has_guess());
  EXPECT_THAT(text_of(snapshot), testing::HasSubstr("cause: probably, t0 holds lock0"));
}

TEST(Roots, ACycleThroughASuspectIsOnlyProbable) {
  Snapshot snapshot = snapshot_of({1, 0});
  EXPECT_THAT(
      text_of(snapshot),
      testing::EndsWith("cause: a deadlock, in which t1[1] waits for lock0, and t0[0] waits for lock1\n"
                        "try: end one of its tasks, and have the code take these locks in one order\n"));
  for (Snapshot::Entry& entry : snapshot.entries) entry.link.suspects = std::make_shared<Suspects>();
  EXPECT_THAT(text_of(snapshot), testing::HasSubstr("cause: probably a deadlock"));
}

TEST(Roots, NamesStayText) {
  Snapshot snapshot = snapshot_of({nobody, 0});
  for (Snapshot::Entry& entry : snapshot.entries)
    entry.link.task.comm = entry.link.cause_object = "a\x1b[2J\n";
  EXPECT_THAT(text_of(snapshot), testing::Not(testing::HasSubstr("\x1b")));
}

TEST(Roots, EachVictimIsUnderOneAndTheTextIsBounded) {
  std::mt19937 random(2026);  // NOLINT(*msc*): the same cases in every run.
  for (int count = 1; count < 300; count += 3) {
    std::vector<int> next(count);
    std::ranges::generate(next, [&] { return std::uniform_int_distribution(nobody, count - 1)(random); });
    const Snapshot snapshot = snapshot_of(next);
    std::vector<int> times_listed(count);
    for (const Stuck& root : stuck_in(snapshot)) {
      for (const std::size_t victim : root.victims) {
        ++times_listed[victim];
        const Chain own = snapshot.chain_from(victim);
        const auto is_its_end = [&](const Link& link) { return link.task.tid == own.links.back().task.tid; };
        ASSERT_EQ(own.is_cycle(), root.chain.is_cycle());
        ASSERT_EQ(std::ranges::count_if(root.chain.links, is_its_end), 1);
      }
    }
    for (int task = 0; task < count; ++task) ASSERT_EQ(times_listed[task], next[task] != nobody ? 1 : 0);
    ASSERT_LT(std::ranges::count(text_of(snapshot), '\n'), 400);
  }
}

}  // namespace
}  // namespace lockfilter::stalls
