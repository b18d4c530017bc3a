// Holders that are named only as they let go.
#include "stalls/model/snapshot.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

class Releases : public Replay {
 protected:
  /// Samples from `first` to `last`, while that task runs on another CPU, if one is given.
  void held(std::uint64_t first, std::uint64_t last, std::optional<Tid> running = {},
            std::string_view function = {}) {
    for (std::uint64_t time = first; time <= last; ++time) {
      lf_lock_sample found = sample(rwsem, time, LF_NAMED_BY_RELEASE);
      found.held_since = held_since;
      found.holders = holders;
      attributor->add(found);
      if (!running) continue;
      found.covers_off_cpu = 0;
      found.tid = *running;
      attributor->add(found);
      runs(*running, time, function);
    }
  }

  void lets_go(Tid tid, std::uint64_t time, bool is_last = true, std::uint64_t unreported_until = 0) {
    attributor->add(
        lf_release{LF_RELEASE, tid, time * ms, held_since, is_last, unreported_until * ms, rwsem, task(tid)});
  }

  std::uint64_t held_since = 1;
  std::uint32_t holders = 1;
};

TEST_F(Releases, AWorkerThatEndsAnIoDidNotHoldItsBuffer) {
  constexpr lf_lock_id buffer{mutex.address, LF_SEMAPHORE};
  for (std::uint64_t time = 1; time <= 10; ++time) attributor->add(sample(buffer, time, LF_NAMED_BY_RELEASE));
  attributor->add(interval(a, 0, 10, "worker_thread"));
  attributor->add(lf_release{LF_RELEASE, a, 10 * ms, 1, 1, 0, buffer, task(a),
                             frames({"xfs_buf_ioend_work"}, 0).addresses[0]});
  attributor->add(wait(buffer, 0, 10));
  const LockBlame lock = findings().locks.at(0);
  EXPECT_TRUE(lock.holders.empty());
  EXPECT_EQ(lock.chains.at(0).cause().cause, Cause::disk);
}

TEST_F(Releases, AWorkerThatWasIdleHeldNothing) {
  held(1, 10);
  attributor->add(interval(a, 0, 10, "worker_thread"));
  lets_go(a, 10);
  attributor->add(wait(rwsem, 0, 10));
  EXPECT_EQ(blamed(), (Blamed{{"unknown", 10}}));
}

TEST_F(Releases, ASnapshotSaysNothingOfAHoldThatBeganAfterIt) {
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->entries.resize(2);
  snapshot->entries[0].link.wait_for(name(LockId{rwsem.address, LockKind::rwsem}), false);
  snapshot->entries[0].next = {1};
  snapshot->entries[1].link.task = {.comm = "a", .pid = a, .tid = a};
  snapshot->entries[1].link.state = State::sleeping;
  snapshot->entries[1].link.off_cpu_ns = 100 * ms;
  held_since = 5 * ms;
  held(6, 15);
  attributor->add(wait(rwsem, 5, 15));
  for (const auto& [time, expected] : {std::pair(4, "unknown"), {16, "a sleeping in ? by owner"}}) {
    snapshot->taken_at = time * ms;
    attributor->use(snapshot);
    EXPECT_EQ(blamed(describe(attributor->accounts_with({}), 1, *this, {.snapshot = snapshot}).locks.at(0)),
              (Blamed{{expected, 10}}));
  }
}

TEST_F(Releases, TheReleaserIsChargedWithWhatItDidAndABystanderWithNothing) {
  held(1, 3, a, "copy");
  held(4, 10, b, "rename");
  lf_off_cpu_interval sleep = interval(a, 4, 10, "read");
  sleep.woken = 9 * ms;
  attributor->add(sleep);
  attributor->add(interval(c, 0, 10, "read"));
  lets_go(a, 10);
  attributor->add(wait(rwsem, 0, 10));
  EXPECT_EQ(blamed(), (Blamed{{"a running in copy by release", 3},
                              {"a sleeping in read by release", 5},
                              {"a preempted in read by release", 2}}));
}

TEST_F(Releases, AWaitIsDividedAmongSuccessiveHolders) {
  held(1, 6, a, "copy");
  lets_go(a, 6);
  held_since = 6 * ms;
  held(7, 8, b, "copy");
  lets_go(b, 8);
  attributor->add(wait(rwsem, 0, 8));
  EXPECT_EQ(blamed(), (Blamed{{"a running in copy by release", 6}, {"b running in copy by release", 2}}));
}

TEST_F(Releases, ReadersShareTheTimeForWhichTheyHeldItTogether) {
  holders = 2;
  held(1, 4, a, "copy");
  lets_go(a, 4, false);
  holders = 1;
  held(5, 10);
  attributor->add(interval(b, 0, 10, "read"));
  lets_go(b, 10);
  attributor->add(wait(rwsem, 0, 10));
  EXPECT_EQ(blamed(), (Blamed{{"a running in copy by release", 2}, {"b sleeping in read by release", 8}}));
}

TEST_F(Releases, AHoldThatEndsUnseenIsNotChargedToTheNextHolder) {
  held(1, 6);
  held_since = 6 * ms;
  held(7, 10);
  attributor->add(interval(b, 0, 10, "read"));
  lets_go(b, 10);
  attributor->add(wait(rwsem, 0, 10));
  EXPECT_EQ(blamed(), (Blamed{{"b sleeping in read by release", 4}, {"unknown", 6}}));
}

TEST_F(Releases, AHolderThatHasNotLetGoIsUnknownUntilItDoes) {
  held(1, 5, a, "copy");
  const std::vector<lf_wait_total> unfinished{wait(rwsem, 0, 5)};
  EXPECT_TRUE(attributor->awaits_release(unfinished));
  EXPECT_EQ(blamed(unfinished), (Blamed{{"unknown", 5}}));
  lets_go(a, 6);
  EXPECT_FALSE(attributor->awaits_release(unfinished));
  EXPECT_EQ(blamed(unfinished), (Blamed{{"a running in copy by release", 5}}));
}

TEST_F(Releases, AReaderThatWasGivenTheLockAndHadYetToRunIsAHandoff) {
  held(1, 2);
  lf_off_cpu_interval in_its_wait = interval(a, 0, 2, "read");
  in_its_wait.awaited = rwsem;
  attributor->add(in_its_wait);
  held(3, 5, a, "copy");
  lets_go(a, 5);
  attributor->add(wait(rwsem, 0, 5));
  EXPECT_EQ(blamed(), (Blamed{{"a running in copy by release", 3}, {"handoff", 2}}));
}

TEST_F(Releases, AnIntervalThatWentUnreportedStillHasItsHolder) {
  held(1, 4);
  lets_go(a, 4, true, 4);
  attributor->add(wait(rwsem, 0, 4));
  EXPECT_EQ(blamed(), (Blamed{{"a sleeping in ? by release", 4}}));
}

TEST_F(Releases, AHoldOfManySamplesLosesNoneOfThem) {
  held(1, 20'000);
  attributor->add(interval(a, 0, 20'000, "read"));
  lets_go(a, 20'000);
  attributor->add(wait(rwsem, 0, 20'000));
  EXPECT_EQ(blamed(), (Blamed{{"a sleeping in read by release", 20'000}}));
  EXPECT_EQ(findings().locks.at(0).samples, 20'000U);
}

}  // namespace
}  // namespace lockfilter::stalls
