#include <random>

#include "stalls/output/chain_text.hpp"
#include "tests/replay/made_up_kernel.hpp"

namespace lockfilter::stalls {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Snapshots : public MadeUpKernel {
 protected:
  /// For each root, the names along its chain and then its cause: "vab lock".
  std::vector<std::string> chains() {
    const Report report = take_report();
    EXPECT_THAT(report.warnings, IsEmpty());
    std::vector<std::string> found;
    for (const Stuck& stuck : report.stuck) {
      std::string names;
      for (const Link& link : stuck.chain.links) names += link.task.comm;
      found.push_back(
          formatted("{} {}", names, stuck.chain.is_cycle() ? "cycle" : name_of(stuck.chain.cause().cause)));
    }
    return found;
  }

  void idle(Tid tid) { put_to_sleep(tid, LF_TASK_INTERRUPTIBLE, 9000 * ms, frames({"read", "syscall"})); }
};

TEST_F(Snapshots, FollowMutexesToATaskThatWaitsForNone) {
  wait_for_mutex(victim, a, 2000 * ms);
  wait_for_mutex(a, b, 3000 * ms);
  idle(b);
  idle(c);
  EXPECT_THAT(chains(), ElementsAre("vab other"));
}

TEST_F(Snapshots, CallACycleADeadlockOnlyIfNoneOfItsTasksHasRunMeanwhile) {
  wait_for_mutex(a, b, 2000 * ms);
  wait_for_mutex(b, a, 2000 * ms);
  EXPECT_THAT(chains(), ElementsAre(testing::EndsWith(" cycle")));
  // During the pass, b gets its mutex and then waits for it anew.
  after(pass_ns / 2, [this] { wait_for_mutex(b, a, 1); });
  EXPECT_THAT(chains(), ElementsAre("ab lock"));
}

TEST_F(Snapshots, WaitJustLongEnoughToTellAStuckTaskFromABriefWait) {
  idle(a);
  wait_for_mutex(victim, a, 10 * ms);
  after(80 * ms, [this] { idle(victim); });
  EXPECT_THAT(chains(), IsEmpty());

  wait_for_mutex(victim, a, 10 * ms);
  const std::uint64_t began = now() - 10 * ms;
  const Report report = take_report();
  ASSERT_EQ(report.stuck.size(), 1);
  EXPECT_GE(now() - began, stuck_after_ns);
  EXPECT_LE(now() - began, stuck_after_ns + 2 * pass_ns);
}

TEST_F(Snapshots, FindTheChildOfVforkByItsPointerIntoTheParentsStack) {
  const lf_task_view& parent =
      put_to_sleep(victim, LF_TASK_UNINTERRUPTIBLE, 500 * ms, frames({"kernel_clone", "syscall"}));
  idle(a);
  idle(b);
  set(address_of(a), "task_struct", "vfork_done", parent.stack_end);
  set(address_of(b), "task_struct", "vfork_done", parent.stack_start + 16);
  EXPECT_THAT(cause_text(take_report().stuck.at(0).chain),
              testing::StartsWith("b has yet to call exec after vfork"));
}

TEST_F(Snapshots, FindAThrottledWriterWhereverThePassFallsAmongItsSleeps) {
  std::mt19937 random(2026);  // NOLINT(*msc*): the same cases in every run.
  for (int round = 0; round < 500; ++round) {
    start_again();
    const std::uint64_t sleep_ns = 4 * ms + random() % (round % 2 ? 196 * ms : 8 * ms),
                        run_ns = 1 + random() % std::min(sleep_ns, 20 * ms);
    throttle(victim, sleep_ns, run_ns);
    pass_ns = 1 + random() % (30 * ms);
    sleep_for(std::chrono::nanoseconds(random() % (2 * sleep_ns)));
    ASSERT_THAT(chains(), ElementsAre("v dirty-throttle"))
        << round << ": " << sleep_ns << " " << run_ns << " " << pass_ns;
  }
}

TEST_F(Snapshots, TakeNoWriterForStuckThatGetsFromOneCallToTheNext) {
  throttle(victim, 20 * ms, ms, /*ends_each_call=*/true);
  EXPECT_THAT(chains(), IsEmpty());
}

}  // namespace
}  // namespace lockfilter::stalls
