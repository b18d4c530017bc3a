// Each kind of wait, made by the module, which so knows the true holder.
#include <csignal>
#include <list>

#include "base/file.hpp"
#include "tests/held/truth.hpp"
#include "tests/why/why.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

std::function<int()> acting(const std::string& script) {
  guest_kernel();
  return [script] {
    act(script);
    return 0;
  };
}

TEST(GuestWhy, AnIdleMachineHasNothingStuck) {
  EXPECT_THAT(text_from({"why"}), testing::MatchesRegex("nothing is stuck[^\n]*\n"));
}

TEST(GuestWhy, FindsEveryLockThatSleepsAndEveryWayToWaitForOne) {
  struct Case {
    std::string lock, kind, take, release;
    Words waits;
  };
  const std::vector<Case> cases{
      {"mutex_a",
       "mutex",
       "take",
       "drop",
       {"take mutex_a.drop", "killable mutex_a.drop", "interruptible mutex_a.drop"}},
      {"rt_a", "rt-mutex", "take", "drop", {"take rt_a.drop"}},
      {"rwsem_a",
       "rwsem",
       "write",
       "end_write",
       {"read rwsem_a.end_read", "killable_read rwsem_a.end_read", "write rwsem_a.end_write",
        "killable_write rwsem_a.end_write"}},
      {"semaphore_a",
       "semaphore",
       "take",
       "drop",
       {"take semaphore_a.drop", "interruptible semaphore_a.drop"}},
      {"percpu_a",
       "percpu-rwsem",
       "write",
       "end_write",
       {"read percpu_a.end_read", "write percpu_a.end_write"}}};
  std::map<std::string, Actor> holders;
  std::map<std::string, std::list<Actor>> waiters;
  for (const Case& each : cases) {
    holders[each.lock].act(formatted("{}.{}", each.lock, each.take));
    for (const std::string& wait : each.waits)
      waiters[each.lock].emplace_back().block_on(formatted("{}.{}", each.lock, wait));
  }
  const AtEnd release{[&] {
    for (const Case& each : cases) holders[each.lock].act(formatted("{}.{}", each.lock, each.release));
  }};

  const Why why;
  for (const Case& each : cases) {
    const Json& chain = why.of(waiters[each.lock].front().tid());
    EXPECT_EQ(chain.at("victims"), each.waits.size()) << chain;
    EXPECT_THAT(waits_for(chain).at("name").get<std::string>(), testing::EndsWith(each.lock)) << chain;
    EXPECT_EQ(waits_for(chain).at("kind"), each.kind);
    const Json& last = chain.at("links").back();
    if (each.lock == "semaphore_a" || each.lock == "percpu_a") {
      EXPECT_NE(last.at("evidence"), "owner") << chain;
    } else {
      EXPECT_EQ(last.at("tid"), holders[each.lock].tid()) << chain;
      EXPECT_EQ(last.at("evidence"), "owner");
    }
  }

  // Blame takes such waits over, each in its own mode.
  const Blame blame({"-p", std::to_string(::getpid()), "--duration", "300ms"});
  for (const Json& lock : blame.json.at("locks")) {
    if (!lock.at("name").get<std::string>().ends_with("rwsem_a")) continue;
    std::map<pid_t, std::string> modes;
    for (const Json& victim : lock.at("victims")) modes[victim.at("tid")] = victim.at("mode");
    std::string in_order;
    for (const Actor& waiter : waiters["rwsem_a"]) in_order += modes[waiter.tid()];
    EXPECT_EQ(in_order, "RRWW") << lock;
    return;
  }
  ADD_FAILURE() << blame.json;
}

TEST(GuestWhy, ADeadlockIsACycle) {
  const Caller first("first", acting("mutex_a.take task.hang mutex_b.killable mutex_a.drop"));
  Callers callers([&] { first.signal(SIGKILL); });
  callers.add("second", acting("mutex_b.take mutex_a.take mutex_a.drop mutex_b.drop"));
  const Caller& third = callers.add("third", acting("mutex_b.take mutex_b.drop"));
  act("task.free");
  await_waits(first.pid(), 1);

  const Json chain = Why().of(third.pid());
  EXPECT_EQ(chain.at("cycle"), true);
  EXPECT_EQ(chain.at("victims"), 3);
  EXPECT_THAT(names_in(chain), ElementsAre("third", "second", "first"));

  const Blame blame({"-p", std::to_string(third.pid()), "--duration", "500ms"});
  EXPECT_EQ(blame.json.at("chains").at(0).at("cycle"), true) << blame.json;
  EXPECT_THAT(names_in(blame.json.at("chains").at(0)), ElementsAre("third", "second", "first"));
}

TEST(GuestWhy, AWorkItemLeadsToItsWorker) {
  Callers callers([] { act("task.free"); });
  callers.add("holder", acting("mutex_a.take work.queue task.hang mutex_a.drop"));
  callers.add("running", acting("work.flush_first"));
  callers.add("queued", acting("work.flush_second"));
  callers.add("all", acting("work.flush_all"));
  EXPECT_THAT(
      text_from({"why"}),
      testing::ContainsRegex("^4 tasks are stuck[^\n]*\n  holder.* kworker[^\n]*  pass_mutex_a[^\n]*\n"
                             " +runs an item of the workqueue truth\n +all[^\n]*\n"
                             " +runs the item before the work item pass_mutex_a\n +queued[^\n]*\n"
                             " +runs the work item pass_mutex_a\n +running"));
}

TEST(GuestWhy, AGracePeriodLeadsToWhoDelaysIt) {
  const std::function<int()> reading = acting("rcu.read task.loop rcu.end_read");
  // Nothing else may run on the reader's CPU, so the guest's files must not need that one.
  const auto use_cpus = [](const char* mask) {
    run({"sh", "-c", "taskset -p $0 $1; for irq in /proc/irq/*/smp_affinity; do echo $0 >$irq; done", mask,
         std::to_string(::getpid())});
  };
  const AtEnd unpin{[&] {
    use_cpus("3");
    pin_grace_period_thread(-1);
  }};
  use_cpus("1");
  pin_grace_period_thread(0);
  EXPECT_EQ(Why({"-p", std::to_string(::getpid())}).chains, Json::array());
  const Process reader([&] {
    ::prctl(PR_SET_NAME, "reader");
    pin_to_cpu(1);
    return reading();
  });
  Callers callers([] { act("task.free"); });
  const auto ticks_in_kernel = [&] {
    return parse_unsigned(split(read_file(formatted("/proc/{}/stat", reader.pid())), ' ').at(14));
  };
  ASSERT_TRUE(eventually([&] { return ticks_in_kernel() > 20; }));
  const Caller& waiter = callers.add("waiter", acting("rcu.wait"));

  const Json chain = Why({"-p", std::to_string(waiter.pid())}).of(waiter.pid());
  EXPECT_THAT(names_in(chain), ElementsAre("waiter", "reader")) << chain;
  EXPECT_EQ(waits_for(chain).at("kind"), "rcu");
  const Blame blame({"--lock", "rcu", "-p", std::to_string(waiter.pid()), "--duration", "500ms"});
  EXPECT_GT(blame.share("reader"), 0.7) << blame;
}

TEST(GuestWhy, WorksWhileCpuHotplugLockIsStuck) {
  Actor holder, waiter;
  holder.act(formatted("at={} chosen.percpu", hex(module_symbol("cpu_hotplug_lock"))));
  waiter.block_on("chosen.percpu chosen.end_percpu");
  const AtEnd release{[&] { holder.act("chosen.end_percpu"); }};
  EXPECT_EQ(waits_for(Why().of(waiter.tid())).at("name"), "cpu_hotplug_lock");
}

}  // namespace
}  // namespace lockfilter::test
