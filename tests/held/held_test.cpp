// Held or not: the exact verdict of every lock form, in each situation.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <list>

#include "base/file.hpp"
#include "base/text.hpp"
#include "filter/attach/live_machine.hpp"
#include "filter/compile/internals.hpp"
#include "tests/held/forms.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

TEST(Held, Mutexes) {
  const std::string named = "lock_held(truth:mutex_a)";
  const std::string by_address = formatted("lock_held({})", hex(module_symbol("mutex_a")));
  const std::string any = "lock_held(mutex)";
  Forms forms({named, by_address, any, "lock_held(ww_a)"});
  const Filters all{named, by_address, any};

  for (const char* take : {"mutex_a.take", "mutex_a.try", "mutex_a.interruptible", "mutex_a.killable"}) {
    forms.expect(all, around(take, "mutex_a.drop"), "FTF");
  }
  const std::string failures =
      "look=0 mutex_a.try failed look=1 task.doom mutex_a.interruptible failed look=2 mutex_a.killable "
      "failed "
      "task.spare look=3";
  forms.expect(all, while_other("mutex_a.take", failures, "mutex_a.drop"), "FFFF");

  const std::string out_of_order = "mutex_a.take mutex_b.take look=0 mutex_a.drop look=1 mutex_b.drop look=2";
  forms.expect({named}, out_of_order, "TFF");
  forms.expect({any}, out_of_order, "TTF");
  forms.expect({"lock_held(ww_a)", any}, around("ww_a.take", "ww_a.drop"), "FTF");
  // Where hooks can be preempted, this also counts the runs that a twin made up for.
  if (!LiveMachine::from(*Internals::machine(guest_kernel())).is_preemptible()) {
    EXPECT_EQ(forms.counters().missed, 0);
  }
}

TEST(Held, AMutexTakenBeforeWeAttached) {
  act("mutex_a.take rwsem_a.write");
  Forms({"lock_held(mutex_a)", "lock_held(rwsem_a):W"}).expect_of_all("look=0", "T");
  act("mutex_a.drop rwsem_a.end_write");
}

TEST(Held, RtMutexes) {
  Forms forms({"lock_held(rt_a)", "lock_held(rt-mutex)"});
  forms.expect_of_all(around("rt_a.take", "rt_a.drop"), "FTF");
  forms.expect_of_all(while_other("rt_a.take", "look=0 rt_a.try failed look=1", "rt_a.drop"), "FF");
  forms.expect_of_all(around("mutex_a.take", "mutex_a.drop"), "FFF");
}

void check_rwsem(const std::string& lock) {
  const std::string either = formatted("lock_held({})", lock), reads = either + ":R", writes = either + ":W";
  Forms forms({either, reads, writes});
  for (const char* take : {"rwsem_a.read", "rwsem_a.try_read", "rwsem_a.killable_read"}) {
    forms.expect({reads}, around(take, "rwsem_a.end_read"), "FTF");
  }
  for (const char* take : {"rwsem_a.write", "rwsem_a.try_write", "rwsem_a.killable_write"}) {
    forms.expect({writes}, around(take, "rwsem_a.end_write"), "FTF");
  }
  const std::string downgrade = "rwsem_a.write look=0 rwsem_a.downgrade look=1 rwsem_a.end_read look=2";
  forms.expect({writes}, downgrade, "TFF");
  forms.expect({reads}, downgrade, "FTF");
  forms.expect({either}, downgrade, "TTF");
  forms.expect({reads}, "rwsem_a.read rwsem_a.read look=0 rwsem_a.end_read look=1 rwsem_a.end_read look=2",
               "TTF");
  forms.expect({reads}, "rwsem_a.read rwsem_b.read rwsem_a.end_read look=0 rwsem_b.end_read look=1",
               lock == "rwsem" ? "TF" : "FF");

  const std::string failures =
      "rwsem_a.try_read failed rwsem_a.try_write failed look=0 task.doom rwsem_a.killable_read failed look=1 "
      "rwsem_a.killable_write failed task.spare look=2";
  forms.expect_of_all(while_other("rwsem_a.write", failures, "rwsem_a.end_write"), "FFF");
  // The owner word still names this task.
  forms.expect_of_all(while_other("rwsem_a.read", "rwsem_a.read rwsem_a.end_read look=0", "rwsem_a.end_read"),
                      "F");
  // It names the other.
  const auto second_reader = [] {
    act("rwsem_a.read");
    while_other("rwsem_a.read", "look=0 rwsem_a.end_read look=1", "rwsem_a.end_read")();
  };
  forms.expect({reads}, second_reader, "TF");
  forms.expect({reads}, handed_off("rwsem_a.read", "rwsem_a.end_read", "rwsem_a.end_read"), "TFFTF");
  forms.expect({reads}, around("rwsem_a.read", "irq=rwsem_a.end_read"), "FTF");
}

TEST(Held, ANamedRwsem) { check_rwsem("rwsem_a"); }
TEST(Held, AnyRwsem) { check_rwsem("rwsem"); }

TEST(Held, AReaderFromBeforeWeAttachedIsUndecidedUntilItLeaves) {
  act("rwsem_a.read");
  Forms forms({"lock_held(rwsem_a):R"});
  forms.expect_of_all("look=0", "?");
  act("rwsem_a.end_read");
  forms.expect_of_all(
      while_other("rwsem_a.read", around("rwsem_a.read", "rwsem_a.end_read"), "rwsem_a.end_read"), "FTF");
}

TEST(Held, AnyEarlierHoldIsUndecidedUntilItsSystemCallEnds) {
  struct Case {
    std::string lock, take, drop;
    bool is_undecided = true;
  };
  const Case cases[] = {{"mutex", "mutex_a.take", "mutex_a.drop"},
                        {"rwsem:R", "rwsem_a.read", "rwsem_a.end_read"},
                        {"mmap_lock:R", "mmap.read", "mmap.end_read"},
                        {"semaphore_a", "semaphore_a.take", "semaphore_a.drop"},
                        {"srcu_a:R", "srcu_a.read", "srcu_a.end_read"},
                        {"percpu_a:R", "percpu_a.read", "percpu_a.end_read"},
                        {"rwsem_b:R", "", "", false}};  // Its word shows that nobody holds it.
  guest_kernel();
  std::list<Process> tasks;
  std::list<Sampler> samplers;
  Filters choices;
  for (const Case& test : cases) {
    const Process& task = tasks.emplace_back([&test] {
      act(formatted("{} task.hang look=0 {}", test.take, test.drop));
      act("look=1");
      return 0;
    });
    await_sleep(task.pid());
    samplers.emplace_back(watchpoint(), task.pid()).enable();
    choices.push_back(formatted("pid == {} && !lock_held({})", task.pid(), test.lock));
  }
  Filter filter(compile(join(choices, " || "), guest_kernel()));
  std::vector<Attachment> attachments;
  for (const Sampler& sampler : samplers) attachments.push_back(filter.attach(sampler.fd()));
  act("task.free");
  for (Process& task : tasks) task.wait();

  auto sampler = samplers.begin();
  for (const Case& test : cases) {
    std::string not_held_at;
    for (const auto& sample : (sampler++)->take()) not_held_at += std::to_string(state_at(sample.ip).value());
    EXPECT_EQ(not_held_at, test.is_undecided ? "1" : "01") << test.lock;
  }
  EXPECT_EQ(filter.counters().undecided, std::ranges::count_if(cases, &Case::is_undecided));
}

TEST(Held, AHandoffAmongSeveralReadersIsUndecided) {
  Forms({"lock_held(rwsem_a):R"})
      .expect_of_all(
          [] {
            Actor reader, releaser;
            reader.act("rwsem_a.read");
            act("rwsem_a.read look=0");
            releaser.act("rwsem_a.end_read");
            act("look=1");
            reader.act("rwsem_a.end_read");
            act("look=2");
          },
          "T?F");
}

void check_mmap_lock() {
  const std::string own = "lock_held(mmap_lock)", parents = formatted("lock_held(mmap_lock@{})", ::getppid());
  const std::string any = "lock_held(mmap_lock@any)", path = "lock_held(current->mm->mmap_lock):R";
  const Kernel kernel = Kernel::running();
  Judge judge({own + ":W", own + ":R", parents + ":W", parents + ":R", any + ":W", any + ":R", path},
              &kernel);
  const std::string script =
      "mmap.write look=0 mmap.downgrade look=1 mmap.end_read look=2 parent_mmap.write look=3 "
      "parent_mmap.end_write "
      "parent_mmap.read look=4 parent_mmap.end_read rwsem_a.read look=5 rwsem_a.end_read";
  EXPECT_EQ(judge.verdicts(own + ":W", script), "TFFFFF");
  EXPECT_EQ(judge.verdicts(own + ":R", script), "FTFFFF");
  EXPECT_EQ(judge.verdicts(path, script), "FTFFFF");
  EXPECT_EQ(judge.verdicts(parents + ":W", script), "FFFTFF");
  EXPECT_EQ(judge.verdicts(parents + ":R", script), "FFFFTF");
  EXPECT_EQ(judge.verdicts(any + ":W", script), "TFFTFF");
  EXPECT_EQ(judge.verdicts(any + ":R", script), "FTFFTF");
}

TEST(Held, MmapLock) { check_mmap_lock(); }

TEST(Held, MmapLockWhereHooksAreRefused) {
  ::setenv("LOCKFILTER_WITHOUT", "hooks", 1);
  check_mmap_lock();
  ::unsetenv("LOCKFILTER_WITHOUT");
}

TEST(Held, NamedSpinlocksAndRwlocks) {
  const std::string spin = "lock_held(spin_a)", reads = "lock_held(rwlock_a):R",
                    writes = "lock_held(rwlock_a):W";
  Forms forms({spin, "lock_held(raw_a)", "lock_held(irq_a)", reads, writes});
  forms.expect({spin}, around("spin_a.take", "spin_a.drop"), "FTF");
  forms.expect({spin}, around("spin_a.try succeeded", "spin_a.drop"), "FTF");
  forms.expect({spin}, around("spin_a.take_bh", "spin_a.drop_bh"), "FTF");
  forms.expect({spin}, "spin_a.take spin_b.take spin_a.drop look=0 spin_b.drop", "F");
  forms.expect({"lock_held(raw_a)"}, "raw_a.take raw_a.try failed look=0 raw_a.drop look=1", "TF");
  forms.expect({"lock_held(irq_a)"}, around("irq_a.take", "irq_a.drop"), "FTF");

  const std::string script =
      "rwlock_a.read rwlock_a.read rwlock_a.try_write failed look=0 rwlock_a.end_read look=1 "
      "rwlock_a.end_read look=2 "
      "rwlock_a.write look=3 rwlock_a.end_write look=4";
  forms.expect({reads}, script, "TTFFF");
  forms.expect({writes}, script, "FFFTF");

  const Hammer other("repeat=50 spin_a.take rwlock_a.read spin=9 rwlock_a.end_read spin_a.drop");
  for (int i = 0; i < 5; ++i) forms.expect({spin, reads}, "look=0", "F");
}

TEST(Held, SetsOfSpinlocks) {
  const std::string path = "lock_held(current->files->file_lock)", slab = "lock_held(&truth_objects)";
  const std::string raw = is_realtime() ? "lock_held(raw-spinlock)" : "lock_held(raw_a)";
  Forms forms({"lock_held(spinlock)", raw, "lock_held(siglock)", "lock_held(zone_lock)", "lock_held(rq_lock)",
               path, slab, "lock_held(rwlock)"});
  const std::string script =
      "look=0 siglock.take look=1 siglock.drop zone.take look=2 zone.drop file_lock.take look=3 "
      "file_lock.drop "
      "slab_spin.take look=4 slab_spin.drop slab_mutex.take look=5 slab_mutex.drop raw_a.take look=6 "
      "raw_a.drop "
      "rwlock_a.read look=7 rwlock_a.end_read rwlock_a.write look=8 rwlock_a.end_write semaphore_a.take "
      "look=9 "
      "semaphore_a.drop";
  forms.expect({"lock_held(spinlock)"}, script, is_realtime() ? "FTTTTFFFFF" : "FTTTTFTFFF");
  forms.expect({raw}, script, "FFFFFFTFFF");
  forms.expect({"lock_held(siglock)"}, script, "FTFFFFFFFF");
  forms.expect({"lock_held(zone_lock)"}, script, "FFTFFFFFFF");
  forms.expect({path}, script, "FFFTFFFFFF");
  forms.expect({slab}, script, "FFFFTTFFFF");
  forms.expect({"lock_held(rwlock)"}, script, "FFFFFFFTTF");
  forms.expect({"lock_held(rq_lock)"}, script, "FFFFFFFFFF");
}

TEST(Held, TheRunQueueLockAtEachContextSwitch) {
  Filter filter(compile("lock_held(rq_lock)", guest_kernel()));
  Sampler switches(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1));
  const Attachment attachment = filter.attach(switches.fd());
  const auto kept = switches.during([] { act("repeat=10 task.nap"); });
  EXPECT_GE(kept.size(), 10);
  EXPECT_EQ(kept.size(), filter.counters().seen);
}

TEST(Held, Semaphores) {
  Forms forms({"lock_held(semaphore_a)", "lock_held(semaphore)"});
  for (const char* take :
       {"semaphore_a.take", "semaphore_a.try", "semaphore_a.interruptible", "semaphore_a.timeout"}) {
    forms.expect_of_all(around(take, "semaphore_a.drop"), "FTF");
  }
  const std::string failures =
      "semaphore_a.try failed look=0 semaphore_a.timeout failed look=1 task.doom semaphore_a.interruptible "
      "failed "
      "task.spare look=2";
  forms.expect_of_all(while_other("semaphore_a.take", failures, "semaphore_a.drop"), "FFF");
  forms.expect_of_all(handed_off("semaphore_a.take", "semaphore_a.drop", "semaphore_a.drop"), "TFFTF");
  forms.expect_of_all(handed_off("semaphore_a.take", "irq=semaphore_a.drop", "semaphore_a.drop"), "TFFTF");
}

TEST(Held, SrcuReaders) {
  Forms forms({"lock_held(srcu_a):R", "lock_held(srcu)"});
  forms.expect_of_all("srcu_a.read srcu_a.read look=0 srcu_a.end_read look=1 srcu_a.end_read look=2", "TTF");
  forms.expect_of_all(while_other("srcu_a.read", "look=0", "srcu_a.end_read"), "F");
  forms.expect_of_all(handed_off("srcu_a.read", "srcu_a.end_read", "srcu_a.end_read"), "TFFTF");
  forms.expect_of_all(handed_off("srcu_a.read", "irq=srcu_a.end_read", "srcu_a.end_read"), "TFFTF");
}

TEST(Held, PercpuRwsems) {
  const Filters reads{"lock_held(percpu_a):R", "lock_held(percpu-rwsem):R"};
  const Filters writes{"lock_held(percpu_a):W", "lock_held(percpu-rwsem):W"};
  Forms forms({reads[0], reads[1], writes[0], writes[1]});
  const std::string script =
      "look=0 percpu_a.read percpu_a.read look=1 task.nap percpu_a.end_read look=2 task.nap "
      "percpu_a.end_read look=3 "
      "percpu_a.write look=4 percpu_a.end_write look=5";
  forms.expect(reads, script, "FTTFFF");
  forms.expect(writes, script, "FFFFTF");
  forms.expect_of_all(while_other("percpu_a.read", "look=0 task.nap look=1", "percpu_a.end_read"), "FF");

  const auto migrates = [] {
    pin_to_cpu(0);
    act("percpu_a.read");
    pin_to_cpu(1);
    act("look=0 percpu_a.end_read look=1");
    pin_to_cpu(-1);
  };
  forms.expect(reads, migrates, "TF");
  const auto wakes_a_reader = [] {
    Actor reader;
    act("percpu_a.write");
    reader.block_on("percpu_a.read");
    act("percpu_a.end_write look=0");
    reader.finish();
    reader.act("percpu_a.end_read");
  };
  forms.expect(reads, wakes_a_reader, "F");
  const auto is_woken = [] {
    Actor writer;
    writer.act("percpu_a.write");
    std::jthread waker([&writer, reader = ::gettid()] {
      await_sleep(reader);
      writer.act("percpu_a.end_write");
    });
    act("percpu_a.read look=0 percpu_a.end_read look=1");
  };
  forms.expect(reads, is_woken, "TF");
}

TEST(Held, RcuReadersAndContexts) {
  Forms forms({"lock_held(rcu):R", "lock_held(rcu-trace)", "context == task", "context == softirq",
               "context == hardirq", "lock_held(mutex_a)"});
  const std::string script =
      "look=0 rcu.read look=1 rcu.end_read rcu_trace.read look=2 rcu_trace.end_read look=3";
  forms.expect({"lock_held(rcu):R"}, script, "FTFF");
  forms.expect({"lock_held(rcu-trace)"}, script, "FFTF");

  const std::string contexts = "mutex_a.take look=0 softirq=look=1 irq=look=2 mutex_a.drop";
  forms.expect({"context == task"}, contexts, "TFF");
  forms.expect({"context == softirq"}, contexts, "FTF");
  forms.expect({"context == hardirq"}, contexts, "FFT");
  forms.expect({"lock_held(mutex_a)"}, contexts, "TTT");
}

TEST(Held, MoreLocksThanFitAreCountedAndNeverFalse) {
  Forms forms({"lock_held(rwsem):R", "lock_held(mutex)"});
  forms.expect({"lock_held(rwsem):R"}, "many.take rwsem_a.read look=0 rwsem_a.end_read many.drop look=1",
               "?F");
  forms.expect({"lock_held(mutex)"}, around("many.take", "many.drop"), "FTF");
  EXPECT_GT(forms.counters().missed, 0);
}

TEST(Held, AReusedTidInheritsNothing) {
  write_setting("/proc/sys/kernel/pid_max", "4194304");
  Forms forms({"lock_held(semaphore_a)"});
  constexpr int tid = 4'194'300;
  for (int round = 0; round < 8; ++round) {
    // The grace periods let the last thread's task_struct be reused too.
    act("rcu.wait rcu.wait");
    write_setting("/proc/sys/kernel/ns_last_pid", std::to_string(tid - 1));
    std::jthread([&] {
      EXPECT_GE(::gettid(), tid);
      forms.expect_of_all("look=0", "F");
      act("semaphore_a.drop semaphore_a.take");  // Ends as a holder.
    });
  }
  reload_module();
}

}  // namespace
}  // namespace lockfilter::test
