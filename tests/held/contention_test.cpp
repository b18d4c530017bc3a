// Waiters, and the holders that they wait for.
#include <gmock/gmock.h>

#include <list>

#include "base/text.hpp"
#include "tests/held/judge.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

struct Contest {
  std::string lock, take, drop, wait;
  bool has_owner;
};

TEST(Blocking, OnlyWhileAnotherTaskWaits) {
  const std::vector<Contest> contests{
      {"mutex_a", "mutex_a.take", "mutex_a.drop", "mutex_a.take mutex_a.drop", true},
      {"rt_a", "rt_a.take", "rt_a.drop", "rt_a.take rt_a.drop", true},
      {"rwsem_a", "rwsem_a.write", "rwsem_a.end_write", "rwsem_a.read rwsem_a.end_read", true},
      {"rwsem_a", "rwsem_a.write", "rwsem_a.end_write", "rwsem_a.write rwsem_a.end_write", true},
      {"rwsem_a", "rwsem_a.read", "rwsem_a.end_read", "rwsem_a.write rwsem_a.end_write", false},
      {"semaphore_a", "semaphore_a.take", "semaphore_a.drop", "semaphore_a.take semaphore_a.drop", false},
      {"percpu_a", "percpu_a.write", "percpu_a.end_write", "percpu_a.read percpu_a.end_read", false},
  };
  Judge judge({"lock_blocking(any)", "lock_blocking(mutex_a)", "lock_blocking(rt_a)",
               "lock_blocking(rwsem_a)", "lock_blocking(semaphore_a)", "lock_blocking(percpu_a):W"});
  for (const Contest& contest : contests) {
    const auto scenario = [&contest] {
      Actor waiter;
      act(contest.take + " look=0");
      waiter.block_on(contest.wait);
      act(formatted("look=1 {} look=2", contest.drop));
      waiter.finish();
    };
    const std::string filter =
        formatted("lock_blocking({}){}", contest.lock, contest.lock == "percpu_a" ? ":W" : "");
    EXPECT_EQ(judge.verdicts(filter, scenario), "FTF") << contest.take << ", " << contest.wait;
    if (contest.has_owner) {
      EXPECT_EQ(judge.verdicts("lock_blocking(any)", scenario), "FTF")
          << contest.take << ", " << contest.wait;
    }
  }

  const auto bystander = [] {
    Actor holder, waiter;
    holder.act("mutex_a.take");
    waiter.block_on("mutex_a.take mutex_a.drop");
    act("mutex_b.take look=0 mutex_b.drop");
    holder.act("mutex_a.drop");
    waiter.finish();
  };
  EXPECT_EQ(judge.verdicts("lock_blocking(any)", bystander), "F");
  EXPECT_EQ(judge.verdicts("lock_blocking(mutex_a)", bystander), "F");
}

/// The verdicts of some filters on a task as it goes to sleep in `wait`, behind a holder.
class SleepVerdicts {
 public:
  explicit SleepVerdicts(const std::vector<std::string>& filters) {
    for (const std::string& filter : filters) filters_.emplace_back(compile(filter, guest_kernel()));
  }

  std::string of(const std::string& take, const std::string& wait, const std::string& drop) {
    Actor holder, waiter;
    std::list<Sampler> samplers;
    std::vector<Attachment> attachments;
    for (Filter& filter : filters_) {
      const Sampler& sampler =
          samplers.emplace_back(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1), waiter.tid());
      attachments.push_back(filter.attach(sampler.fd()));
      sampler.enable();
    }
    holder.act(take);
    waiter.block_on(wait);
    std::string verdicts;
    for (Sampler& sampler : samplers) verdicts += sampler.take().empty() ? 'F' : 'T';
    holder.act(drop);
    waiter.finish();

    // Afterwards, none may be true.
    waiter.act("task.nap");
    for (Sampler& sampler : samplers) sampler.take();
    waiter.act("task.nap");
    for (Sampler& sampler : samplers) EXPECT_THAT(sampler.take(), testing::IsEmpty()) << wait;
    return verdicts;
  }

 private:
  std::vector<Filter> filters_;
};

TEST(Waiting, AWaiterWaitsAndDoesNotHold) {
  SleepVerdicts verdicts(
      {"lock_waiting(mutex_a)", "lock_waiting(rwsem_a):R", "lock_waiting(rwsem_a):W",
       "lock_waiting(semaphore_a)", "lock_waiting(any)",
       "lock_held(mutex_a) || lock_held(rwsem_a) || lock_held(semaphore_a) || lock_held(mutex)"});
  EXPECT_EQ(verdicts.of("mutex_a.take", "mutex_a.take mutex_a.drop", "mutex_a.drop"), "TFFFTF");
  EXPECT_EQ(verdicts.of("mutex_b.take", "mutex_b.take mutex_b.drop", "mutex_b.drop"), "FFFFTF");
  EXPECT_EQ(verdicts.of("rwsem_a.write", "rwsem_a.read rwsem_a.end_read", "rwsem_a.end_write"), "FTFFTF");
  EXPECT_EQ(verdicts.of("rwsem_a.write", "rwsem_a.write rwsem_a.end_write", "rwsem_a.end_write"), "FFTFTF");
  // On PREEMPT_RT this writer already owns the rt-mutex inside the lock.
  EXPECT_EQ(verdicts.of("rwsem_a.read", "rwsem_a.write rwsem_a.end_write", "rwsem_a.end_read"), "FFTFTF");
  EXPECT_EQ(verdicts.of("semaphore_a.take", "semaphore_a.take semaphore_a.drop", "semaphore_a.drop"),
            "FFFTTF");
}

TEST(Waiting, AWriterOfAPercpuRwsemWaitsForItsReaders) {
  Actor reader, writer;
  Filter filter(compile("lock_waiting(percpu_a):W", guest_kernel()));
  Sampler switches(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1), writer.tid());
  const Attachment attachment = filter.attach(switches.fd());
  switches.enable();
  reader.act("percpu_a.read");
  writer.block_on("percpu_a.write percpu_a.end_write");
  EXPECT_TRUE(eventually([&] { return !switches.take().empty(); }));
  reader.act("percpu_a.end_read");
  writer.finish();
  writer.act("task.nap");
  switches.take();
  writer.act("task.nap");
  EXPECT_THAT(switches.take(), testing::IsEmpty());
}

TEST(Waiting, AGracePeriodWaitIsTheWriteMode) {
  SleepVerdicts verdicts({"lock_held(srcu_a):W"});
  EXPECT_EQ(verdicts.of("srcu_a.read", "srcu_a.wait", "srcu_a.end_read"), "T");
  EXPECT_EQ(verdicts.of("srcu_a.read", "srcu_a.flush", "srcu_a.end_read"), "T");

  Filter filter(compile("lock_held(rcu):W", guest_kernel()));
  Sampler switches(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1));
  const Attachment attachment = filter.attach(switches.fd());
  EXPECT_GE(switches.during([] { act("repeat=3 rcu.wait"); }).size(), 3);
  EXPECT_GE(switches.during([] { act("repeat=3 rcu.flush"); }).size(), 3);
  EXPECT_EQ(switches.during([] { act("repeat=3 task.nap"); }).size(), 0);
}

TEST(Waiting, WhatTheKernelCannotReportIsRefused) {
  EXPECT_THAT(refusal_of([] { compile("lock_waiting(srcu_a)", guest_kernel()); }),
              Says("exit 4", "no contention", ":W"));
}

}  // namespace
}  // namespace lockfilter::test
