// What is read from a report's JSON gives that JSON again, and tells the same story.
#include "stalls/output/json.hpp"

#include <random>

#include "stalls/output/flame_graph.hpp"
#include "stalls/output/text.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

class ReadBack : public Replay {
 protected:
  /// Tasks a, b and c hold three locks by turns, and some wait for the next meanwhile.
  Report random_report(std::mt19937& random) {
    attributor.emplace(*this, false);
    const auto lock_at = [](std::uint64_t index) {
      return lf_lock_id{mutex.address + 0x100 * index, LF_MUTEX};
    };
    for (std::uint64_t time = 1; time <= 12; ++time) {
      for (std::uint32_t index = 0; index < 3; ++index) {
        const auto holder = static_cast<Tid>(a + (index + random() % 2) % 3);
        lf_lock_sample found = owner(lock_at(index), time, holder, LF_SLEEPING);
        if (index < 2 && random() % 2 == 0) found.awaited = lock_at(index + 1);
        if (random() % 8 == 0)
          found = sample(lock_at(index), time, random() % 2 == 0 ? LF_HANDOFF : LF_OWNER_EXITED);
        attributor->add(found);
        attributor->add(interval(holder, time - 1, time, random() % 2 == 0 ? "read" : "write"));
      }
    }
    for (std::uint32_t index = 0; index < 3; ++index) attributor->add(wait(lock_at(index), 0, 12));
    return findings();
  }
};

TEST_F(ReadBack, RandomReportsOfBlameAreUnchanged) {
  std::mt19937 random(2026);  // NOLINT(*msc*): the same cases in every run.
  for (int round = 0; round < 60; ++round) {
    static_name = round % 3 == 0 ? "a_mutex" : "";
    const Report report = random_report(random);
    const std::string json = to_json(report);
    const Report again = from_json(json);
    ASSERT_EQ(to_json(again), json);
    ASSERT_THAT(again.stuck, testing::IsEmpty());
    for (const LockBlame& lock : again.locks) {
      std::uint64_t sum = lock.handoff_ns + lock.unknown_ns;
      for (const Chain& path : paths_of(lock.holders)) sum += path.wait_ns;
      ASSERT_EQ(sum, lock.wait_ns);
    }
  }
}

TEST_F(ReadBack, WhatBlameFoundHasTheSameText) {
  object = std::make_shared<kernel::LockObject>(kernel::LockObject{"inode::i_rwsem", "/srv/\x1b[2J"});
  sample_waiter(rwsem, frames({"mutex_lock", "rename"}));
  for (std::uint64_t time = 1; time <= 4; ++time) {
    lf_lock_sample found = owner(mutex, time, a, LF_SLEEPING);
    found.awaited = rwsem;
    attributor->add(found);
    attributor->add(owner(rwsem, time, b, LF_SLEEPING));
  }
  attributor->add(interval(a, 0, 4, "rename"));
  attributor->add(interval(b, 0, 4, "read"));
  attributor->add(wait(mutex, 0, 4));
  const Report report = findings(), again = from_json(to_json(report));
  EXPECT_THAT(text_of(report, {}), testing::HasSubstr("cause: b holds inode::i_rwsem of /srv/\\x1b[2J"));
  EXPECT_EQ(text_of(again, {.is_saved = true}), text_of(report, {.is_saved = true}));
  EXPECT_EQ(folded(std::array{&again}), folded(std::array{&report}));
}

TEST_F(ReadBack, WhatWhyFoundKeepsItsWordsItsGuessAndItsCycle) {
  const auto snapshot = std::make_shared<Snapshot>();
  for (std::uint32_t tid = 1; tid <= 3; ++tid) {
    const std::string name = formatted("t{}", tid);
    Link link{.task = {.comm = name, .pid = tid, .tid = tid, .process_comm = name}, .state = State::sleeping};
    link.waits_for = WaitsFor{"journal", "vda", "the journal of vda", "commits the journal of vda"};
    link.off_cpu_ns = (10 - tid) * ms;
    snapshot->entries.push_back({link, {tid < 3 ? tid : 1}, tid == 1 ? LF_BY_STACK : LF_BY_OWNER, tid == 1});
  }
  const Report report{.command = Report::Command::why, .stuck = find_stuck(snapshot)};
  const Report again = from_json(to_json(report));
  EXPECT_EQ(to_json(again), to_json(report));
  EXPECT_EQ(text_of(again, {}), text_of(report, {}));
  EXPECT_THAT(text_of(again, {}),
              testing::HasSubstr("probably a deadlock, in which t2[2] waits for the journal of vda, and t3"));
}

}  // namespace
}  // namespace lockfilter::stalls
