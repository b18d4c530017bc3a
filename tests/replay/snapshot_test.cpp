#include <random>

#include "stalls/output/chain_text.hpp"
#include "stalls/snapshot/suspects.hpp"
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

TEST_F(Snapshots, SuspectOnlyATaskThatLooksUpANameOfHoldingUpALookup) {
  const Address dentry = address_of(victim) + 0x30000, root = dentry + 0x1000, super_block = root + 0x1000;
  for (const Address each : {dentry, root}) {
    set(each, "dentry", "d_sb", super_block);
    set(each, "dentry", "d_parent", root);
  }
  set(super_block, "super_block", "s_root", root);
  const bool has_union = machine.kernel().types().member("dentry", "d_u").has_value();
  set(dentry, "dentry", has_union ? "d_u.d_in_lookup_hash.pprev" : "d_in_lookup_hash.pprev", root);

  put_to_sleep(victim, LF_TASK_UNINTERRUPTIBLE, 500 * ms,
               frames({"d_alloc_parallel", "lookup_slow", "syscall"}), {dentry});
  put_to_sleep(a, LF_TASK_INTERRUPTIBLE, 600 * ms, frames({"lookup_slow", "syscall"}), {dentry});
  // It once used another dentry that lay at the same address.
  put_to_sleep(b, LF_TASK_INTERRUPTIBLE, 9000 * ms, frames({"read", "syscall"}), {dentry});
  const Report report = take_report();
  const std::vector<Link>& links = report.stuck.at(0).chain.links;
  EXPECT_EQ(links.at(1).task.comm, "a");
  EXPECT_EQ(links.at(0).suspects->count, 1);
}

class StaleWords : public MadeUpKernel {
 protected:
  /// It has the lock's address on its stack.
  void sleeps(Tid tid, std::uint64_t ns, std::uint32_t flags, std::string_view function = "read") {
    lf_frames stack = frames({function});
    stack.activity.flags = LF_ACTIVITY_IS_KNOWN | flags;
    put_to_sleep(tid, LF_TASK_INTERRUPTIBLE, ns, stack, {rwsem.address});
  }

  /// Their names, the likeliest first.
  std::string suspects(std::optional<Tid> stuck = {}, Address latest_holder = 0) {
    snapshot::TaskTable table = read_tasks();
    snapshot::StackSearch search(table, [&](const lf_task_view& task) { return task.tid == stuck; });
    std::string names;
    for (const lf_task_view* task : search.suspects({.held = rwsem.address, .latest_holder = latest_holder}))
      names += task->id.comm;
    return names;
  }
};

TEST_F(StaleWords, MakeNoSuspectOfAKernelThreadThatAwaitsWork) {
  sleeps(a, 9000 * ms, LF_IN_KERNEL_THREAD);
  EXPECT_EQ(suspects(), "");
  EXPECT_EQ(suspects(a), "a");
  EXPECT_EQ(suspects({}, address_of(a)), "a");
  // An idle worker sleeps in another state, so this one is at work.
  sleeps(b, 9000 * ms, LF_IN_KERNEL_THREAD, "worker_thread");
  EXPECT_EQ(suspects(), "b");
}

TEST_F(StaleWords, PutNoTaskBeforeOneThatIsStuck) {
  sleeps(a, 9000 * ms, LF_IN_SYSCALL);
  sleeps(b, 500 * ms, LF_IN_SYSCALL);
  EXPECT_EQ(suspects(), "ab");
  EXPECT_EQ(suspects(b), "ba");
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
