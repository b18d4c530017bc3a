#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

using Owners = Replay;

TEST_F(Owners, AWaitIsDividedAmongThemAndTheirStacksComeLater) {
  for (const std::uint64_t time : {1, 2}) {
    attributor->add(owner(mutex, time, a, LF_RUNNING));
    runs(a, time, "copy", time);
  }
  for (const std::uint64_t time : {3, 4, 5}) attributor->add(owner(mutex, time, b, LF_SLEEPING));
  attributor->add(interval(b, 2, 0, "read"));
  attributor->add(sample(mutex, 6, LF_HANDOFF));
  attributor->add(wait(mutex, 0, 6));
  EXPECT_EQ(blamed(),
            (Blamed{{"a running in copy by owner", 2}, {"b sleeping in read by owner", 3}, {"handoff", 1}}));
  EXPECT_EQ(findings().locks.at(0).holders.size(), 2U);  // Stacks through the same functions are one.
}

TEST_F(Owners, AStackFromAnotherSleepIsNotUsed) {
  attributor->add(owner(mutex, 1, a, LF_SLEEPING));
  lf_off_cpu_interval later = interval(a, 5, 6, "read");
  later.switches = 1;
  attributor->add(later);
  attributor->add(wait(mutex, 0, 1));
  EXPECT_EQ(blamed(), (Blamed{{"a sleeping in ? by owner", 1}}));
}

TEST_F(Owners, OneThatHasYetToLeaveItsWaitIsAHandoffUnlessItIsThrottled) {
  for (const lf_task_state state : {LF_PREEMPTED, LF_THROTTLED}) {
    lf_lock_sample found = owner(mutex, state, a, state);
    found.awaited = mutex;
    attributor->add(found);
  }
  attributor->add(wait(mutex, 1, 3));
  EXPECT_EQ(blamed(), (Blamed{{"a throttled in ? by owner", 1}, {"handoff", 1}}));
}

using Snapshots = Replay;

TEST_F(Snapshots, TheyIncludeWaitsThatGoOnAndChangeNothing) {
  attributor->add(owner(mutex, 1, a, LF_SLEEPING));
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_EQ(blamed({wait(mutex, 0, 1)}), (Blamed{{"a sleeping in ? by owner", 1}}));
    EXPECT_EQ(findings({wait(mutex, 0, 1)}).locks.at(0).unfinished_waits, 1U);
  }
  attributor->add(owner(mutex, 2, a, LF_SLEEPING));
  attributor->add(interval(a, 0, 2, "read"));
  attributor->add(wait(mutex, 0, 2));
  EXPECT_EQ(blamed(), (Blamed{{"a sleeping in read by owner", 2}}));
  EXPECT_EQ(findings().locks.at(0).unfinished_waits, 0U);
}

TEST_F(Snapshots, ASlotCountsOnceInWhateverOrderItIsReadAndReported) {
  const lf_wait_total early = wait(mutex, 0, 3), next_use = wait(mutex, 10, 30);
  lf_wait_total last = early;
  last.count = 2;
  last.total = 7 * ms;
  attributor->add_reading(early);
  attributor->add_reading(early);
  EXPECT_EQ(findings().wait_ns, 3 * ms);
  attributor->add_reading(next_use);
  attributor->add(last);
  attributor->add_reading(early);
  EXPECT_EQ(findings().wait_ns, 27 * ms);
  EXPECT_EQ(findings().locks.at(0).waits, 3U);
}

using LockIdentity = Replay;

TEST_F(LockIdentity, AnAddressThatHasGoneToAnotherSlabCacheIsAnotherLock) {
  std::uint64_t now = 0;
  for (const auto& [cache, function, length] :
       {std::tuple("dentry", "rename", 5), {"", "read", 4}, {"filp", "read", 2}}) {
    slab_cache = cache;
    sample_waiter(mutex, frames({"tracepoint", "mutex_lock", function, "syscall"}), now);
    attributor->add(wait(mutex, now, now + length));
    now += 10;
  }
  std::vector<std::string> locks;
  for (const LockBlame& lock : findings().locks)
    locks.push_back(
        formatted("{} {} {} {}", lock.lock.text(), lock.slab_cache, lock.waited_in, lock.wait_ns / ms));
  EXPECT_THAT(locks, testing::ElementsAre("0xffff888000002000 as mutex dentry rename 9",
                                          "0xffff888000002000 as mutex filp read 2"));
}

TEST_F(LockIdentity, WaitsGoToTheFileThatWasAtTheAddressThenHoweverLateTheyAreRead) {
  for (const auto& [name, time] : {std::pair("/first", 0U), {"/second", 100U}}) {
    object = std::make_shared<kernel::LockObject>(
        kernel::LockObject{.lock_class = "inode::i_rwsem", .name = name, .identity = {time}});
    sample_waiter(rwsem, frames({"mutex_lock", "read"}), time);
    sample_waiter(rwsem, frames({"mutex_lock", "read"}), time + 20);
  }
  object.reset();
  sample_waiter(rwsem, frames({"mutex_lock", "read"}), 200);
  for (const auto& [begin, end] : {std::pair(0, 5), {20, 24}, {100, 103}, {200, 201}})
    attributor->add(wait(rwsem, begin, end));

  std::vector<std::string> locks;
  for (const LockBlame& lock : findings().locks)
    locks.push_back(formatted("{} {}", lock.lock.object ? lock.lock.object->name : "?", lock.wait_ns / ms));
  EXPECT_THAT(locks, testing::ElementsAre("/first 9", "/second 3", "? 1"));
}

TEST_F(LockIdentity, OnPreemptRtAWaitersStackTellsTheKind) {
  realtime = true;
  const lf_lock_id lock{mutex.address, LF_RT_MUTEX};
  sample_waiter(lock, frames({"tracepoint", "rt_spin_lock", "read"}));
  attributor->add(wait(lock, 0, 1));
  EXPECT_EQ(findings().locks.at(0).lock.text(), "0xffff888000002000 as spinlock");
}

using LongWaits = Replay;

TEST_F(LongWaits, EachIsExplainedOnlyByWhatWasSeenDuringIt) {
  attributor.emplace(*this, true);
  for (std::uint64_t time = 1; time <= 30; ++time)
    attributor->add(owner(mutex, time, time <= 20 ? a : b, LF_SLEEPING));
  attributor->add(interval(a, 0, 20, "read"));
  attributor->add(wait(mutex, 18, 30));
  EXPECT_TRUE(attributor->wants_stacks());
  attributor->add(interval(b, 20, 0, "copy"));
  const std::vector<LongWait> ended = attributor->take_long_waits();
  ASSERT_EQ(ended.size(), 1U);
  const Blamed expected{{"a sleeping in read by owner", 2}, {"b sleeping in copy by owner", 10}};
  EXPECT_EQ(blamed(describe(ended[0].lock, ended[0].account, *this, {})), expected);
  EXPECT_EQ(blamed(), expected);
}

}  // namespace
}  // namespace lockfilter::stalls
