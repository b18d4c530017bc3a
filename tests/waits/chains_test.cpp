// Holders that wait, replayed.
#include "base/vectors.hpp"
#include "stalls/output/text.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

class Chains : public Replay {
 protected:
  /// Samples of a lock whose owner sleeps, at each millisecond after `begin`, and then the owner's stack.
  void holds(Tid tid, lf_lock_id lock, std::uint64_t begin, std::uint64_t end, lf_lock_id awaited = {}) {
    for (std::uint64_t time = begin + 1; time <= end; ++time) {
      lf_lock_sample found = owner(lock, time, tid, LF_SLEEPING);
      found.awaited = awaited;
      found.waiters = lock.address == mutex.address || counts_all ? 1 : 0;
      attributor->add(found);
    }
    attributor->add(interval(tid, begin, 0, "read"));
  }

  /// Milliseconds, by such as "v a b".
  static Blamed chains(const LockBlame& lock) {
    Blamed shares;
    for (const Chain& chain : lock.chains) {
      const auto names = transformed(chain.links, [](const Link& link) { return link.task.comm; });
      shares[join(names, " ") + (chain.is_cycle() ? " cycle" : "")] += std::round(1.0 * chain.wait_ns / ms);
    }
    return shares;
  }
  Blamed chains() { return chains(findings().locks.at(0)); }

  static constexpr lf_lock_id third{0xffff888000003000, LF_MUTEX};
  bool counts_all = false;
};

TEST_F(Chains, TheRootIsWhoeverHeldTheNextLockAtThatTime) {
  holds(c, rwsem, 0, 50);  // While the holder of the mutex did not wait for it.
  holds(a, mutex, 0, 50);
  holds(b, rwsem, 50, 80);
  holds(c, rwsem, 80, 90);
  holds(a, mutex, 50, 90, rwsem);
  attributor->add(wait(mutex, 0, 90));
  const Blamed expected{{"v a", 50}, {"v a b", 30}, {"v a c", 10}};
  EXPECT_EQ(chains(), expected);
  EXPECT_TRUE(attributor->has_holders_to_follow());
  attributor->follow_holders();
  EXPECT_FALSE(attributor->has_holders_to_follow());
  EXPECT_EQ(chains(), expected);
  EXPECT_EQ(blamed(), (Blamed{{"a sleeping in read by owner", 90}}));
  EXPECT_EQ(findings().lock_count, 1U);
}

TEST_F(Chains, WhatTheSamplesCannotSupportEndsAtTheHolder) {
  holds(b, rwsem, 0, 10);
  holds(a, mutex, 0, 100, rwsem);
  attributor->add(wait(mutex, 0, 100));
  EXPECT_EQ(chains(), (Blamed{{"v a", 80}, {"v a b", 20}}));
}

TEST_F(Chains, AShortWaitGoesByTheNextSampleOnlyIfItHasNoneOfItsOwn) {
  const auto runs_just_after = [this](Tid tid, std::uint64_t time) {
    lf_lock_sample found = owner(rwsem, time, tid, LF_RUNNING);
    found.time += ms / 10;  // By another CPU's timer.
    found.waiters = 0;
    attributor->add(found);
  };
  holds(a, mutex, 9, 10, rwsem);
  runs_just_after(b, 10);
  attributor->add(wait(mutex, 9, 10));
  EXPECT_EQ(chains(), (Blamed{{"v a b", 1}}));

  holds(b, rwsem, 20, 29);
  holds(a, mutex, 20, 30, rwsem);
  runs_just_after(c, 30);
  attributor->add(wait(mutex, 20, 30));
  EXPECT_EQ(chains(), (Blamed{{"v a b", 11}}));
}

TEST_F(Chains, AReaderThatIsNamedLateIsStillTheRoot) {
  for (std::uint64_t time = 1; time <= 20; ++time) attributor->add(sample(rwsem, time, LF_NAMED_BY_RELEASE));
  holds(a, mutex, 0, 20, rwsem);
  attributor->follow_holders();
  attributor->add(interval(b, 0, 20, "copy"));
  attributor->add(lf_release{LF_RELEASE, b, 20 * ms, 1, 1, 0, rwsem, task(b)});
  attributor->follow_holders();
  attributor->add(wait(mutex, 0, 20));
  EXPECT_EQ(chains(), (Blamed{{"v a b", 20}}));
  EXPECT_EQ(findings().locks.at(0).chains.at(0).links.back().evidence, LF_BY_RELEASE);
}

TEST_F(Chains, ShortWaitsForEachOtherAreNoDeadlock) {
  holds(b, rwsem, 0, 10, mutex);
  holds(a, mutex, 0, 10, rwsem);
  attributor->add(wait(mutex, 0, 10));
  EXPECT_EQ(chains(), (Blamed{{"v a b", 10}}));
}

TEST_F(Chains, TwoLongSleepsForEachOtherAreADeadlockWithoutASnapshot) {
  holds(b, rwsem, 0, 100, mutex);
  holds(a, mutex, 0, 100, rwsem);
  attributor->add(wait(mutex, 0, 100));
  EXPECT_EQ(chains(), (Blamed{{"v a b cycle", 100}}));
}

TEST_F(Chains, WhoWaitsToFreezeIsNoVictimOfAFreeze) {
  for (const auto& [lock_class, cause] :
       {std::pair(LF_PERCPU_READ, Cause::frozen), {LF_PERCPU_WRITE, Cause::lock}}) {
    attributor.emplace(*this, false);
    const lf_lock_id writers{third.address, lock_class};
    object = std::make_shared<kernel::LockObject>(
        kernel::LockObject{.lock_class = "super_block::s_writers.rw_sem[0]", .name = "/srv"});
    sample_waiter(writers, frames({"write", "syscall"}));
    holds(a, mutex, 0, 10, writers);
    attributor->add(wait(mutex, 0, 10));
    EXPECT_EQ(findings().locks.at(0).holders.at(0).cause, cause);
  }
}

TEST_F(Chains, IoMaxIsTheCauseOnlyOfWaitsInItsDirectionAndOnItsDisk) {
  const auto holder_in = [this](std::string_view function, std::size_t throttled_direction) {
    attributor.emplace(*this, false);
    attributor->add(owner(mutex, 1, a, LF_SLEEPING));
    lf_off_cpu_interval sleep = interval(a, 0, 1, function);
    sleep.stack.activity.flags = LF_IN_IOWAIT;
    sleep.stack.objects.super_block = sleep.stack.objects.is_of_path = 1;
    sleep.stack.objects.throttles.io[throttled_direction] = 1;
    attributor->add(sleep);
    attributor->add(wait(mutex, 0, 1));
    const Holder holder = findings().locks.at(0).holders.at(0);
    return formatted("{} {} {}", name_of(holder.cause), holder.cause_object, holder.limit.value);
  };
  EXPECT_EQ(holder_in("read", 0), "io-limit /batch rbps=20000");
  EXPECT_EQ(holder_in("write", 0), "disk vda ");
  EXPECT_EQ(holder_in("write", 1), "disk vda ");  // That limit is on vdb.
}

TEST_F(Chains, ALongWaitHasItsOwn) {
  attributor.emplace(*this, true);
  holds(b, rwsem, 0, 30);
  holds(c, rwsem, 30, 40);
  holds(a, mutex, 0, 40, rwsem);
  attributor->add(wait(mutex, 25, 40));
  const LongWait ended = attributor->take_long_waits().at(0);
  EXPECT_EQ(chains(describe(ended.lock, ended.account, *this, {})), (Blamed{{"v a b", 5}, {"v a c", 10}}));
}

TEST_F(Chains, ARootThatRunsAndSleepsByTurnsIsStillOneTree) {
  counts_all = true;
  for (std::uint64_t time = 1; time <= 5; ++time) {
    attributor->add(owner(third, time, c, LF_RUNNING));
    runs(c, time, "copy");
  }
  holds(c, third, 5, 10);
  holds(a, mutex, 0, 10, third);
  attributor->add(wait(mutex, 0, 10));
  lf_wait_total own = wait(third, 0, 10);
  own.waiter = task(a);
  attributor->add(own);
  const std::string text = text_of(findings(), {});
  EXPECT_NE(text.find("with the same root: 0xffff888000003000"), std::string::npos) << text;
}

TEST_F(Chains, ThoseThatShareARootAreOneTree) {
  counts_all = true;
  holds(c, third, 0, 10);
  holds(b, rwsem, 0, 10, third);
  holds(a, mutex, 0, 10, rwsem);
  attributor->add(wait(mutex, 0, 10));
  for (const auto& [lock, waiter] : {std::pair(rwsem, a), {third, b}}) {
    lf_wait_total own = wait(lock, 0, 10);
    own.waiter = task(waiter);
    attributor->add(own);
  }
  EXPECT_EQ(text_of(findings(), {}), R"(0xffff888000002000 as mutex  waited 10.0 ms in 1 wait, longest 10.0 ms
  100%  a[97]
    100%  lock 0xffff888000001000 as rwsem
      100%  b[98]
        100%  lock 0xffff888000003000 as mutex
          100%  c[99]
            100%  other      read < syscall
  victims: v[118]  10.0 ms
  with the same root: 0xffff888000001000 as rwsem  waited 10.0 ms in 1 wait, longest 10.0 ms, to write
    victims: a[97]  10.0 ms
  with the same root: 0xffff888000003000 as mutex  waited 10.0 ms in 1 wait, longest 10.0 ms
    victims: b[98]  10.0 ms

next: lockfilter record -a -g 'lock_blocking(0xffff888000001000 as rwsem)'
cause: c holds 0xffff888000003000 as mutex, and sleeps in read
)");
}

}  // namespace
}  // namespace lockfilter::stalls
