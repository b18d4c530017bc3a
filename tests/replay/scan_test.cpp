#include "stalls/output/chain_text.hpp"
#include "stalls/watch/first_looks.hpp"
#include "tests/replay/made_up_kernel.hpp"

namespace lockfilter::stalls {
namespace {

using Kind = watch::Waiter::Kind;

class Scans : public MadeUpKernel {
 protected:
  /// Of all that sleep, after `ns`. Returns the first letters of those that are idle.
  std::string scan_after(std::uint64_t ns) {
    sleep_for(std::chrono::nanoseconds(ns));
    std::vector<lf_scanned_task> sleepers;
    for (const lf_task_view& task : tasks()) {
      if (task.state == LF_SLEEPING)
        sleepers.push_back({.task = task.task,
                            .switches = task.switches,
                            .off_cpu_ns = task.off_cpu_ns,
                            .tid = task.tid,
                            .pid = task.id.pid});
    }
    std::string idle;
    for (const lf_scanned_task& task : scanner.update(sleepers)) idle += static_cast<char>(task.tid);
    return idle;
  }

  void SetUp() override { pass_ns = 0; }

  watch::TaskScanner scanner{machine, *this, 125 * ms, [this]() -> KernelFacts& { return *this; }};
};

TEST_F(Scans, TellWaitsForLocksFromOtherWaitsAndFromIdling) {
  wait_for_mutex(victim, a, 200 * ms);
  put_to_sleep(a, LF_TASK_UNINTERRUPTIBLE, 300 * ms, frames({"read"}));
  put_to_sleep(b, LF_TASK_INTERRUPTIBLE, 300 * ms, frames({"read"}));
  put_to_sleep(c, LF_TASK_UNINTERRUPTIBLE, 300 * ms, frames({"worker_thread"})).stack.activity.flags =
      LF_IN_KERNEL_THREAD;
  EXPECT_EQ(scan_after(0), "bc");
  ASSERT_EQ(scanner.waiters().size(), 2);
  EXPECT_EQ(scanner.waiters().at(victim).kind, Kind::lock);
  EXPECT_EQ(scanner.waiters().at(victim).began, now() - 200 * ms);
  EXPECT_EQ(scanner.waiters().at(a).kind, Kind::other);
}

TEST_F(Scans, ClassifyAWaitOnceAndTakeTheNextForAnother) {
  wait_for_mutex(victim, a, 100 * ms);
  const std::uint64_t began = now() - 100 * ms;
  scan_after(0);
  EXPECT_THAT(scanner.waiters(), testing::IsEmpty());
  scan_after(125 * ms);
  single_reads = 0;
  for (int scan = 0; scan < 10; ++scan) scan_after(125 * ms);
  EXPECT_EQ(single_reads, 0);
  EXPECT_EQ(scanner.waiters().at(victim).began, began);

  wait_for_mutex(victim, a, 1);
  EXPECT_FALSE(scanner.still_waits(scanner.waiters().at(victim)));
  scan_after(125 * ms);
  EXPECT_EQ(scanner.waiters().at(victim).began, now() - 125 * ms - 1);
}

TEST_F(Scans, KeepAThrottledWriterInOneWaitUntilItsCallEnds) {
  throttle(victim, 7 * ms, 3 * ms);
  scan_after(ms);
  const std::uint64_t began = scanner.waiters().at(victim).began;
  // Some of these fall between two of its sleeps.
  for (int scan = 0; scan < 40; ++scan) {
    scan_after(123 * ms);
    ASSERT_EQ(scanner.waiters().at(victim).began, began) << scan;
  }
  set(address_of(victim), "task_struct", "ioac.syscw", 1);
  EXPECT_FALSE(scanner.still_waits(scanner.waiters().at(victim)));
}

class FirstLooks : public Scans {
 protected:
  void check_after(std::uint64_t ns, bool hooks_time_locks = false) {
    scan_after(ns);
    looks.update(now(), hooks_time_locks);
  }

  lf_task_view& wait_for_disk(Tid tid, std::uint64_t ns) {
    lf_frames stack = frames({"read", "syscall"});
    stack.activity = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL | LF_IN_IOWAIT, SYS_read};
    return put_to_sleep(tid, LF_TASK_UNINTERRUPTIBLE, ns, stack);
  }

  watch::FirstLooks::Ended end_wait_of(Tid tid) {
    wake(tid);
    check_after(ms);
    return looks.take_ended();
  }

  std::size_t looked_at = 0;
  watch::FirstLooks looks{250 * ms, scanner, [this](std::vector<Address> tasks) {
                            looked_at += tasks.size();
                            return find_waits(std::move(tasks));
                          }};
};

TEST_F(FirstLooks, StandInForALongWaitThatEndsBeforeASnapshotHasIt) {
  wait_for_disk(victim, 200 * ms);
  const std::uint64_t began = now() - 200 * ms;
  for (int step = 0; step < 6; ++step) check_after(25 * ms);
  EXPECT_THAT(looks.take_ended().waits, testing::IsEmpty());
  EXPECT_EQ(looked_at, 1);

  const auto [waits, lost] = end_wait_of(victim);
  ASSERT_EQ(waits.size(), 1);
  EXPECT_EQ(std::tuple(waits[0].victim.comm, waits[0].began, waits[0].length(), waits[0].is_over, lost),
            std::tuple("v", began, 350 * ms, true, 0));
  EXPECT_EQ(waits[0].explanation->chain.cause().cause, Cause::disk);
  EXPECT_THAT(looks.take_ended().waits, testing::IsEmpty());
}

TEST_F(FirstLooks, LeaveOutAWaitThatWasNotSeenToBeLong) {
  wait_for_disk(victim, 249 * ms);
  check_after(0);
  sleep_for(std::chrono::seconds{1});
  const auto [waits, lost] = end_wait_of(victim);
  EXPECT_EQ(waits.size() + lost + looked_at, 0);
}

TEST_F(FirstLooks, NameALockButNoHolder) {
  const Address lock = wait_for_mutex(victim, a, 300 * ms);
  wait_for_disk(a, ms);
  check_after(0);
  const Chain chain = end_wait_of(victim).waits.at(0).explanation->chain;
  ASSERT_EQ(chain.links.size(), 1);
  EXPECT_EQ(chain.links[0].awaited_lock()->id.address, lock);
  EXPECT_THAT(cause_text(chain), testing::HasSubstr("not known"));
}

TEST_F(FirstLooks, LeaveToTheHooksWhatThoseTime) {
  wait_for_mutex(victim, a, 300 * ms);
  check_after(0, /*hooks_time_locks=*/true);
  const auto [waits, lost] = end_wait_of(victim);
  EXPECT_EQ(waits.size() + lost + looked_at, 0);
}

TEST_F(FirstLooks, GiveWayOnlyToWhatIsToldOfTheSameWait) {
  for (const Tid tid : {victim, a}) wait_for_disk(tid, 300 * ms);
  check_after(0);
  looks.settle(victim, now() - 301 * ms, now());
  looks.settle(a, now() - 900 * ms, now() - 400 * ms);
  looks.settle(a, now() + ms, now() + 300 * ms);
  check_after(25 * ms);
  EXPECT_THAT(end_wait_of(victim).waits, testing::IsEmpty());
  EXPECT_EQ(end_wait_of(a).waits.size(), 1);
}

TEST_F(FirstLooks, KeepTwoWaitsOfOneTaskApart) {
  wait_for_disk(victim, 300 * ms);
  check_after(0);
  wait_for_mutex(victim, a, 0);
  check_after(260 * ms);
  const std::vector<ExplainedWait> waits = looks.take_ended(/*is_last_call=*/true).waits;
  ASSERT_EQ(waits.size(), 2);
  EXPECT_EQ(std::tuple(waits[0].length(), waits[0].is_over, waits[0].explanation->chain.cause().cause),
            std::tuple(300 * ms, true, Cause::disk));
  EXPECT_EQ(std::tuple(waits[1].length(), waits[1].is_over, waits[1].explanation->chain.cause().cause),
            std::tuple(260 * ms, false, Cause::lock));
}

TEST_F(FirstLooks, CountAWaitThatEndsDuringThemAsLost) {
  wait_for_mutex(victim, a, 300 * ms);
  scan_after(0);
  pass_ns = ms;
  after(ms / 2, [this] { wait_for_mutex(victim, b, 0); });
  looks.update(now(), false);
  const auto [waits, lost] = end_wait_of(victim);
  EXPECT_EQ(std::pair(waits.size(), lost), std::pair(0UL, 1UL));
}

TEST_F(FirstLooks, TakeACrowdInTurnsAndCountThoseThatTheyDoNotGetTo) {
  constexpr unsigned count = 2 * LF_CHOSEN_TASKS + 5;
  for (unsigned tid = a; tid < a + count; ++tid) wait_for_disk(Tid{tid}, 300 * ms);
  check_after(0);
  check_after(25 * ms);
  for (unsigned tid = a; tid < a + count; ++tid) wake(Tid{tid});
  const auto [waits, lost] = end_wait_of(a);
  EXPECT_EQ(std::pair(waits.size(), lost), std::pair(count - 5UL, 5UL));
}

TEST_F(FirstLooks, CatchAWriterThatWasBetweenTwoPausesOfThrottling) {
  throttle(victim, 7 * ms, 3 * ms);
  scan_after(ms);
  for (int step = 0; step < 2; ++step) scan_after(125 * ms);
  check_after(7 * ms);
  ASSERT_EQ(task_at(address_of(victim)).state, LF_RUNNING);
  check_after(25 * ms);
  const std::vector<ExplainedWait> waits = looks.take_ended(/*is_last_call=*/true).waits;
  EXPECT_EQ(waits.at(0).explanation->chain.cause().cause, Cause::dirty_throttle);
}

TEST_F(FirstLooks, TakeABlockedWriteForAWaitOnlyIfItsPeerIsOnThisMachine) {
  const lf_frames stack = frames({"write", "syscall"});
  put_to_sleep(victim, LF_TASK_INTERRUPTIBLE, 300 * ms, stack).channel = {
      .object = address_of(a), .end = LF_END_OF_PIPE, .writes = 1};
  lf_channel& remote = put_to_sleep(b, LF_TASK_INTERRUPTIBLE, 300 * ms, stack).channel;
  remote = {.object = address_of(c), .end = LF_CONNECTING_END, .writes = 1, .family = LF_INET};
  remote.addresses.peer[0] = 192;
  check_after(0);
  EXPECT_EQ(end_wait_of(victim).waits.at(0).explanation->chain.cause().cause, Cause::pipe);
  const auto [waits, lost] = end_wait_of(b);
  EXPECT_EQ(waits.size() + lost, 0);
}

}  // namespace
}  // namespace lockfilter::stalls
