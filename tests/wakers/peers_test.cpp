// Waits for pipes, sockets, children, futures and glibc's own locks.
#include "tests/wakers/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

struct Scene {
  std::string name;
  std::string awaited;  ///< The kind of the client's wait, or its lock's class.
  std::string cause = "timer";
  Words chain{"client", "culprit"};
};

void PrintTo(const Scene& scene, std::ostream* stream) { *stream << scene.name; }

std::string name_of(const testing::TestParamInfo<Scene>& scene) {
  std::string name = scene.param.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

void expect_chain(const Json& chain, const Scene& scene) {
  EXPECT_EQ(names_in(chain), scene.chain) << chain;
  EXPECT_EQ(waits_for(chain).at(scene.awaited.starts_with("glibc::") ? "class" : "kind"), scene.awaited)
      << chain;
  EXPECT_EQ(chain.at("cause"), scene.cause) << chain;
}

const Scene relayed{"relayed", "peer", "timer", {"client", "proxy", "backend", "culprit"}},
    stdio{"stdio", "glibc::stdio", "timer", {"client", "logger", "culprit"}};

class Wakers : public testing::TestWithParam<Scene> {};

TEST_P(Wakers, LeadToTheCulprit) {
  const Ready program({waiters_path, GetParam().name});
  const Blame blame({"-p", program.id(), "--duration", std::getenv("GUEST_NAME") ? "4s" : "1500ms"});
  expect_chain(expect_culprit(blame), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Of, Wakers,
                         testing::Values(Scene{"full-pipe", "peer"}, Scene{"empty-pipe", "peer"},
                                         Scene{"pair", "peer"}, Scene{"unix", "peer"}, Scene{"tcp", "peer"},
                                         Scene{"busy", "peer", "cpu"}, Scene{"poll", "peer"},
                                         Scene{"epoll", "peer"}, relayed, Scene{"child", "child"},
                                         Scene{"future", "condition"}, stdio, Scene{"once", "glibc::once"},
                                         Scene{"malloc", "glibc::malloc", "cpu"},
                                         Scene{"loader", "glibc::loader"}),
                         name_of);

class WaitsThatStay : public testing::TestWithParam<Scene> {};

TEST_P(WaitsThatStay, LeadToTheCulpritToo) {
  const Ready program({waiters_path, GetParam().name, "stays"});
  await_long_sleep(program.pid());
  const Json chain = chain_of(Why({"-p", program.id()}));
  expect_chain(chain, GetParam());
  // An idle task reads a pipe or awaits a child in just the same way.
  const bool may_be_idle = GetParam().name == "empty-pipe" || GetParam().name == "child";
  EXPECT_EQ(chain.at("may_be_idle"), may_be_idle);
  const std::string chosen = may_be_idle ? "-t" : "-p";
  expect_chain(expect_culprit(Blame({chosen, program.id(), "--duration", "300ms"})), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Of, WaitsThatStay,
                         testing::Values(Scene{"full-pipe", "peer"}, Scene{"empty-pipe", "peer"},
                                         Scene{"full-socket", "peer"}, Scene{"unix", "peer"},
                                         Scene{"poll", "peer"}, relayed, Scene{"child", "child"}, stdio,
                                         Scene{"once", "glibc::once"}, Scene{"static", "glibc::once"},
                                         Scene{"loader", "glibc::loader"}),
                         name_of);

TEST(NativePeers, TheTextGoesFromTheWaitToItsCause) {
  const Ready program({waiters_path, "tcp"});
  EXPECT_THAT(
      text_from({"blame", "-p", program.id(), "--duration", "1s"}),
      ContainsRegex("\n\nclient.[0-9]+.  waited [^\n]* for an answer from 127.0.0.1:[0-9]+, in [^\n]*\n "
                    "+[0-9]+%  culprit.*"
                    "\ncause: culprit serves 127.0.0.1:[0-9]+, and sleeps on a timer, in [^\n]*dawdle..\n"
                    "try: shorten or remove the sleep in culprit.[0-9]+.\n$"));
}

TEST(NativePeers, AWaitThatMayBeIdleIsStatedAndAccusesNobody) {
  const Ready program({waiters_path, "empty-pipe", "stays"});
  await_long_sleep(program.pid());
  for (const Words& command :
       {Words{"why", "-p", program.id()}, Words{"blame", "-p", program.id(), "--duration", "200ms"}})
    EXPECT_THAT(text_from(command),
                testing::AllOf(ContainsRegex("data from a pipe[^\n]*, and may be idle\n[^\n]*culprit"),
                               testing::Not(testing::HasSubstr("cause:"))));
}

TEST(NativePeers, AFutureThatStaysIsStatedThoughItNamesNobody) {
  const Ready program({waiters_path, "future", "stays"});
  await_long_sleep(program.pid());
  const Json chain = chain_of(Why({"-p", program.id()}));
  EXPECT_THAT(names_in(chain), ElementsAre("client"));
  EXPECT_EQ(waits_for(chain).at("kind"), "condition");
  EXPECT_EQ(chain.at("may_be_idle"), true);
}

TEST(NativePeers, TheCauseNamesALambdaAndNotTheLibrarysWrapper) {
  const Ready program({waiters_path, "malloc"});
  EXPECT_THAT(text_from({"blame", "-p", program.id(), "--duration", "500ms"}),
              testing::HasSubstr("cause: culprit holds glibc::malloc of main_arena in (anonymous "
                                 "namespace)::arena()::{lambda()#1},"));
}

TEST(NativePeers, NoSleepOfAThreadThatIsNamedIsIdle) {
  const Ready program({waiters_path, "pool"});
  const Blame all({"-p", program.id(), "--duration", "500ms"}),
      one({"-t", program.id(), "--duration", "500ms"});
  EXPECT_GT(all.json.at("time").at("idle_ns"), 0.9 * all.json.at("time").at("other_ns").get<double>())
      << all.json;
  EXPECT_EQ(one.json.at("time").at("idle_ns"), 0);
  EXPECT_THAT(names_in(one.json.at("chains").at(0)), ElementsAre("client", "visitor"));
  EXPECT_THAT(run_lockfilter({"blame", "-t", "1", "-p", "1"}).err, Says("-t cannot be combined with -p"));
}

TEST(NativePeers, ACalmPoolIsIdle) { expect_calm(Ready({waiters_path, "pool"}).pid()); }

TEST(NativePeers, LockTakesTheClassesOfGlibc) {
  const Ready program({waiters_path, "loader"});
  EXPECT_EQ(Blame({"-p", program.id(), "--lock", "glibc::loader", "--duration", "300ms"}).lock().at("label"),
            "glibc::loader");
  EXPECT_THAT(Blame({"-p", program.id(), "--lock", "glibc::stdio", "--duration", "300ms"}).json.at("locks"),
              testing::IsEmpty());
}

TEST(Peers, WatchSavesAWriteThatAPeerBlocksAndNoRead) {
  const Scratch scratch;
  const Ready reader({waiters_path, "unix", "stays"}), writer({waiters_path, "full-pipe", "stays"});
  Watch watch(scratch.path("dir"), {"-p", reader.id() + "," + writer.id()});
  const Json incident = await_incident(
      scratch.path("dir"), {{"/class", "peer"}, {"/root/comm", "culprit"}, {"/root/evidence", "peer"}});
  EXPECT_EQ(incident.at("chains").at(0).at("links").at(0).at("pid"), writer.pid());
  watch.stop();
  EXPECT_EQ(incidents_in(scratch.path("dir")).size(), 1U) << summaries_in(scratch.path("dir"));
}

TEST(NativePeers, AVariableIsNamedByItsDebugFile) {
  const Scratch scratch;
  const std::string program = scratch.path("stripped");
  must_run({"sh", "-ec",
            "objcopy --only-keep-debug $0 $1.debug; objcopy --strip-all --add-gnu-debuglink=$1.debug $0 $1",
            mutexes_path, program});
  const Ready stall({program, "normal"});
  const std::string name = formatted("pthread(cache_mutex)@{}", stall.pid());
  EXPECT_EQ(Blame({"-p", stall.id(), "--duration", "300ms"}).lock().at("label"), name);
  EXPECT_EQ(Blame({"-p", stall.id(), "--lock", name, "--duration", "300ms"}).lock().at("label"), name);
}

TEST(GuestPeers, AnAnswerLeadsToTheLimitOfItsServersCgroup) {
  must_run({"sh", "-ec",
            "cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir backend; echo 10000 100000 "
            ">backend/cpu.max"});
  const Ready program({waiters_path, "busy"});
  write_setting("/sys/fs/cgroup/backend/cgroup.procs", std::to_string(children_of(program.pid()).at(0)));
  const Json chain = expect_culprit(Blame({"-p", program.id(), "--duration", "4s"}));
  EXPECT_EQ(chain.at("cause"), "cpu-quota") << chain;
  EXPECT_EQ(chain.at("cause_object"), "/backend");
  EXPECT_EQ(chain.at("limit"), "10000 100000");
}

TEST(GuestPeers, WithAllTasksOnlyTheWakersOfHoldersAreFollowed) {
  const Ready locked({waiters_path, "stdio"}), served({waiters_path, "tcp"});
  const Blame blame({"-a", "--duration", "3s"});
  EXPECT_THAT(names_in(blame.json.at("chains").at(0)), ElementsAre("client", "logger", "culprit"))
      << blame.json.at("chains");
  for (const Json& chain : blame.json.at("chains")) EXPECT_NE(waits_for(chain).at("kind"), "peer") << chain;
}

}  // namespace
}  // namespace lockfilter::test
