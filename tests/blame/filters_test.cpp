// What the filters gain from sharing blame's table of waits.
#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

RowTest of_task(const Actor& actor) {
  return [tid = actor.tid()](const report::Row& row) { return row.tid == tid; };
}

TEST(GuestFilters, SeeWaitsThatBeganEarlier) {
  Actor holder, waiter, bystander;
  holder.act("mutex_a.take");
  bystander.act("mutex_b.take");
  waiter.block_on("mutex_a.take mutex_a.drop");
  const Recording recording({"lock_blocking(any) || lock_waiting(mutex_a)", "-p", std::to_string(::getpid()),
                             "-F", "100", "--duration", "200ms"});
  holder.act("mutex_a.drop");
  bystander.act("mutex_b.drop");
  waiter.finish();
  EXPECT_GE(recording.weight(of_task(holder)), 150'000'000U) << recording;
  EXPECT_GE(recording.weight(of_task(waiter)), 150'000'000U) << recording;
  EXPECT_EQ(recording.weight(of_task(bystander)), 0U) << recording;
}

void expect_blocking_from_the_first_waiter(const std::string& filter) {
  using Clock = std::chrono::steady_clock;
  Actor holder, waiter, never_waited_for, never_wakes, last_waiter;
  never_wakes.act("rwsem_a.write");
  Clock::time_point before_waiting, after_waiting, before_dropping, after_dropping;
  const Recording recording({filter, "-g", "-p", std::to_string(::getpid()), "-F", "100"},
                            [&](const Process&) {
                              // Between scripts, an actor sleeps without a break.
                              holder.act("mutex_a.take");
                              never_waited_for.act("mutex_b.take");
                              act("repeat=75 task.nap");
                              before_waiting = Clock::now();
                              waiter.block_on("mutex_a.take mutex_a.drop");
                              after_waiting = Clock::now();
                              last_waiter.block_on("rwsem_a.read rwsem_a.end_read");
                              act("repeat=50 task.nap");
                              before_dropping = Clock::now();
                              holder.act("mutex_a.drop");
                              after_dropping = Clock::now();
                              never_waited_for.act("mutex_b.drop");
                              waiter.finish();
                            });
  never_wakes.act("rwsem_a.end_write");
  last_waiter.finish();

  const std::chrono::nanoseconds blocking{recording.weight([&](const report::Row& row) {
    return row.tid == holder.tid() && row.state != report::State::running;
  })};
  EXPECT_GE(blocking, before_dropping - after_waiting) << recording;
  EXPECT_LE(blocking, after_dropping - before_waiting) << recording;
  EXPECT_GT(recording.weight(of_task(never_wakes)), 0U) << recording;
  EXPECT_EQ(recording.weight(of_task(never_waited_for)), 0U) << recording;
  for (const Actor* sleeper : {&holder, &never_wakes}) {
    EXPECT_GT(recording.weight([&](const report::Row& row) {
      return row.tid == sleeper->tid() && calls(row, "vfs_read");
    }),
              0U)
        << recording;
  }
}

TEST(GuestFilters, ASleepIsBlockingFromWhenTheFirstWaiterComes) {
  expect_blocking_from_the_first_waiter(
      "lock_blocking(mutex_a) || lock_blocking(mutex_b) || lock_blocking(rwsem_a):W");
  expect_blocking_from_the_first_waiter("lock_blocking(any)");
}

}  // namespace
}  // namespace lockfilter::test
