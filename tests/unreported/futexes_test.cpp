// Locks of user space, in blame and why.

#include "tests/support/scratch.hpp"
#include "tests/unreported/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

struct Kind {
  std::string scene, variable, evidence = "owner";
};

void PrintTo(const Kind& kind, std::ostream* stream) { *stream << kind.scene; }

using Futexes = testing::TestWithParam<Kind>;

TEST_P(Futexes, AreNamedWithTheirHolderAndItsFunction) {
  const Ready program({mutexes_path, GetParam().scene});
  const Blame blame({"-p", program.id(), "--duration", "1500ms"});
  EXPECT_EQ(blame.lock().at("kind"), "futex");
  EXPECT_EQ(blame.lock().at("name"),
            formatted("pthread({})@{}", blame.lock().at("address").get<std::string>(), program.pid()));
  if (GetParam().variable.empty()) {
    EXPECT_EQ(blame.lock().at("label"), blame.lock().at("name"));
    EXPECT_THAT(blame.lock().at("waited_in").dump(), ContainsRegex("contend_for|holding")) << blame;
  } else {
    EXPECT_EQ(blame.lock().at("label"), formatted("pthread({})@{}", GetParam().variable, program.pid()))
        << blame;
    EXPECT_EQ(blame.lock().at("object"), GetParam().variable);
  }
  EXPECT_GT(blame.share("holder"), 0.85) << blame;
  EXPECT_GT(share_in(blame, "holder", "with_lock"), 0.75) << blame;
  EXPECT_LT(share_in(blame, "holder", "without_lock") + blame.share("victim"), 0.05) << blame;
  EXPECT_EQ(blame.holder().at("cause"), "timer");
  EXPECT_EQ(blame.holder().at("evidence"), GetParam().evidence);
}

INSTANTIATE_TEST_SUITE_P(Each, Futexes,
                         testing::Values(Kind{"normal", "cache_mutex"}, Kind{"recursive", "cache_mutex"},
                                         Kind{"adaptive", "cache_mutex"}, Kind{"pi", "cache_mutex"},
                                         Kind{"robust", "cache_mutex"}, Kind{"shared", ""}, Kind{"heap", ""},
                                         Kind{"standard", "statistics+8"}, Kind{"readers", "table_lock"},
                                         Kind{"writers", "table_lock", "release"}),
                         [](const auto& each) { return each.param.scene; });

TEST(NativeFutexes, RustsMutexIsALockAndItsCondvarIsNot) {
  const Ready program({LOCKFILTER_BINARY_DIR "/tests/unreported/rust_mutex"});
  const Blame blame({"-p", program.id(), "--duration", "1500ms"});
  EXPECT_THAT(blame.lock().at("object").dump(), testing::StartsWith("\"rust_mutex::CACHE")) << blame;
  EXPECT_GT(share_in(blame, "holder", "refresh_cache"), 0.75) << blame;
  EXPECT_LT(blame.json.at("time").at("lock_ns"), blame.json.at("duration_ns")) << blame.json.at("time");
  for (const Json& lock : blame.json.at("locks"))
    EXPECT_NE(lock.at("victims").at(0).at("comm"), "idler") << lock;
  EXPECT_THAT(Why({"-p", program.id()}).chains.dump(), testing::Not(testing::HasSubstr("idler")));
}

TEST(NativeFutexes, ThreadsThatIdleWaitForNoLock) {
  const Ready program({mutexes_path, "idle"});
  const Blame blame({"-p", program.id(), "--duration", "500ms"});
  EXPECT_EQ(blame.json.at("lock_count"), 0) << blame;
  EXPECT_EQ(blame.json.at("time").at("lock_ns"), 0);
  EXPECT_EQ(Why({"-p", program.id()}).chains, Json::array());
}

Blame blame_on_cue(const std::string& scene) {
  const Ready program({mutexes_path, scene});
  return Blame({"-p", program.id()}, [&](const Process&) {
    program.signal(SIGHUP);
    ASSERT_TRUE(eventually([&] { return program.out().ends_with("done\n"); }));
  });
}

void expect_bare_lock(const Blame& blame) {
  ASSERT_GT(blame.json.at("lock_count"), 0) << blame;
  EXPECT_EQ(blame.lock().at("object"), "bare_word") << blame;
  EXPECT_EQ(blame.holder().at("comm"), "holder") << blame;
}

// The next wait at that address is looked at anew.
TEST(NativeFutexes, AnOldWaitThatLooksIdleDoesNotHideItsLock) { expect_bare_lock(blame_on_cue("disguised")); }

TEST(NativeReuse, ALockIsSeenWhereAConditionVariableWas) {
  expect_bare_lock(blame_on_cue("condition-then-lock"));
}

TEST(NativeReuse, AConditionVariableIsNotTakenForTheLockThatWasThere) {
  const Blame blame = blame_on_cue("lock-then-condition");
  // Threads that come and go may also meet at a lock of the kernel's.
  std::set<std::string> victims;
  for (const Json& lock : blame.json.at("locks")) {
    if (lock.value("object", Json{}) != "bare_word") continue;
    for (const Json& victim : lock.at("victims")) victims.insert(victim.at("comm").get<std::string>());
  }
  EXPECT_THAT(victims, testing::ElementsAre("victim")) << blame;
}

TEST(NativeFutexes, TheTextNamesTheMutexTheThreadAndItsFunction) {
  const Stall stall({"mutex"});
  EXPECT_THAT(
      text_from({"blame", "-p", stall.victim(), "--duration", "1s"}),
      ContainsRegex("pthread.cache_mutex.@[0-9]+  futex  waited.*refresher.*from [^\n]*refresh_cache.*"
                    "\ncause: refresher holds pthread.cache_mutex.@[0-9]+ in [^\n]*refresh_cache[^\n]*, and "
                    "sleeps on a timer\ntry: have refresher.[0-9]+. let go of the lock before it waits\n$"));
}

TEST(NativeFutexes, ItWorksInAPidNamespaceWithItsOwnRoot) {
  const Scratch scratch;
  const Ready container({"unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c",
                         "mount -t tmpfs none $0 && cp $1 $0/app && exec $0/app normal", scratch.path(),
                         mutexes_path});
  const pid_t pid = children_of(container.pid()).at(0);
  const Blame blame({"-p", std::to_string(pid), "--duration", "1s"});
  EXPECT_EQ(blame.lock().at("label"), formatted("pthread(cache_mutex)@{}", pid)) << blame;
  EXPECT_EQ(blame.holder().at("evidence"), "owner");
  EXPECT_GT(share_in(blame, "holder", "with_lock"), 0.75) << blame;
}

TEST(ThreadsInADeadlock, AreACycle) {
  const Ready program({mutexes_path, "deadlock"});
  for (const Json& chain : {Why({"-p", program.id()}).chains.at(0),
                            Blame({"-p", program.id(), "--duration", "300ms"}).json.at("chains").at(0)}) {
    EXPECT_EQ(chain.at("cycle"), true) << chain;
    EXPECT_THAT(names_in(chain), testing::UnorderedElementsAre("forward", "backward"));
    EXPECT_THAT((Words{waits_for(chain, 0).at("object"), waits_for(chain, 1).at("object")}),
                testing::UnorderedElementsAre("cache_mutex", "other_mutex"));
  }
}

}  // namespace
}  // namespace lockfilter::test
