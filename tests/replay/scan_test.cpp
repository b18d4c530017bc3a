#include "stalls/watch/scanner.hpp"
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

}  // namespace
}  // namespace lockfilter::stalls
