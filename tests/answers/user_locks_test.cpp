// Whoever is named for a lock of user space is guilty, and no long wait for one goes unreported.
#include <random>

#include "tests/answers/stage.hpp"

namespace lockfilter::test {
namespace {

TEST(KnownStalls, HaveTheirRightAnswers) {
  Tallies tallies;
  examine({{"flock", "thread", 2},
           {"flock", "thread", 1, 2},
           {"flock", "queue", 24},
           {"flock", "heir"},
           {"ofd", "inherited"},
           {"posix", "ranges"},
           {"lease", "process"},
           {"mutex", "forked"},
           {"written", "forked"},
           {"mutex", "exited"},
           {"shared", "exited"},
           {"timed", "thread"},
           {"preferring", "thread", 3},
           {"once", "thread"},
           {"static", "thread"},
           {"mutex", "deadlock"},
           {"shared", "process"},
           {"mutex", "chain"}},
          tallies);
  EXPECT_GT(tallies.at("why").certain_names, 10U);
}

Plot random_plot(std::mt19937& random) {
  static const std::vector<std::pair<Words, Words>> kinds_and_twists{
      {{"mutex", "recursive", "timed"}, {"thread", "exited", "forked", "relay", "chain", "deadlock"}},
      {{"shared"}, {"thread", "process", "threaded", "exited", "relay"}},
      {{"written"}, {"thread", "exited", "forked", "chain"}},
      {{"read", "preferring"}, {"thread"}},
      {{"flock", "ofd"}, {"thread", "process", "threaded", "exec", "inherited", "heir", "relay"}},
      {{"posix", "ofd"}, {"process", "threaded", "exec", "relay", "ranges"}}};
  const auto any_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const auto [kinds, twists] = any_of(kinds_and_twists);
  return {any_of(kinds), any_of(twists), static_cast<int>(1 + random() % 4), static_cast<int>(random() % 4)};
}

// RANDOM_STALLS asks for more. Those that are staged at once have a seed of their own.
TEST(RandomStalls, NameNoInnocentAndMissNoWaiter) {
  constexpr std::size_t at_once = 20;  // More are too much for an emulated guest.
  const char* wanted = std::getenv("RANDOM_STALLS");
  const std::size_t usual = std::getenv("GUEST_NAME") != nullptr ? at_once : 3 * at_once;
  Tallies tallies;
  for (std::size_t seed = 0; seed * at_once < parse_unsigned(wanted ? wanted : "").value_or(usual); ++seed) {
    SCOPED_TRACE(formatted("seed {}", seed));
    std::mt19937 random(seed);
    std::vector<Plot> plots(at_once);
    std::ranges::generate(plots, [&] { return random_plot(random); });
    examine(plots, tallies);
    if (wanted) std::cout << "seed " << seed << " is done\n" << std::flush;
  }
  for (const auto& [command, tally] : tallies) {
    std::cout << command << ": " << tally.stalls << " stalls, " << tally.right_answers << " right answers; "
              << tally.certain_names << " certain names, " << tally.innocents << " innocent; "
              << tally.false_deadlocks << " false deadlocks; " << tally.waiters << " waiters, "
              << tally.unreported << " unreported\n";
  }
}

TEST(NativeUserLocks, TheTextSaysWhenNobodyCanLetGoAndWhenOnlyTheProcessIsKnown) {
  const Scratch scratch;
  const std::vector<std::pair<Plot, std::string>> cases{
      {{"mutex", "exited"}, "W0 waits for pthread[^\n]*, whose owner has exited"},
      {{"mutex", "forked"}, "W0 waits for pthread[^\n]*, which was locked when its process forked"},
      {{"flock", "thread", 2}, "one of the 4 threads of P0 holds flock[^\n]*"}};
  for (const auto& [plot, cause] : cases) {
    const Staged stall(plot, 0, scratch.path());
    const std::string pid = std::to_string(stall.waiters().begin()->second);
    for (const Words& command : {Words{"why", "-p", pid}, Words{"blame", "-p", pid, "--duration", "200ms"}})
      EXPECT_THAT(text_from(command),
                  testing::ContainsRegex("\ncause: " + cause + "\n(try: restart W0[^\n]*\n)?$"));
  }
}

TEST(NativeUserLocks, ADeadlockIsOneEvenIfItsProcessEndsBeforeBlameDoes) {
  const Ready program({mutexes_path, "deadlock"});
  const Blame blame({"-p", program.id()}, [&](const Process& watcher) {
    ::usleep(500'000);
    program.signal(SIGKILL);
    eventually([&] { return watcher.has_ended(); });
  });
  EXPECT_EQ(blame.json.at("chains").at(0).at("cycle"), true) << blame.json.at("chains");
  EXPECT_THAT(names_in(blame.json.at("chains").at(0)), testing::UnorderedElementsAre("forward", "backward"));
}

TEST(NativeUserLocks, RetriesOfATimedLockAreOneWait) {
  const Scratch scratch;
  const Staged stall({"timed", "thread"}, 0, scratch.path());
  const std::string pid = std::to_string(stall.waiters().begin()->second);
  const Blame all({"-p", pid, "--duration", "1s"}),
      long_ones({"-p", pid, "--over", "200ms", "--duration", "1s"});
  EXPECT_GT(all.lock().at("longest_ns"), 200e6) << all;
  EXPECT_GT(all.share_with({{"comm", "H0"}, {"evidence", "owner"}}), 0.9) << all;
  ASSERT_FALSE(long_ones.json.at("long_waits").empty()) << long_ones.json;
  double total = 0;
  for (const Json& wait : long_ones.json.at("long_waits")) total += wait.at("wait_ns").get<double>();
  EXPECT_LE(total, long_ones.json.at("duration_ns")) << long_ones.json;
}

TEST(StrippedRust, ItsWaitersAreStuckAndItsIdlersAreNot) {
  const Scratch scratch;
  const Ready program({LOCKFILTER_BINARY_DIR "/tests/answers/rust_locks"});
  Watch watch(scratch.path("dir"), {"-p", program.id()});
  const std::set<std::string> stuck{"forward", "backward", "reader", "writer"};
  const auto victims_in = [](const std::vector<Json>& documents) {
    std::set<std::string> names;
    for (const Json& document : documents) {
      for (const Json& lock : document.at("locks"))
        names.insert(lock.at("victims").at(0).at("comm").get<std::string>());
    }
    return names;
  };
  EXPECT_TRUE(
      eventually([&] { return victims_in(incidents_in(scratch.path("dir"))).size() >= stuck.size(); }));
  EXPECT_EQ(victims_in({Blame({"-p", program.id(), "--duration", "300ms"}).json}), stuck);
  std::set<std::string> by_why;
  for (const Json& chain : Why({"-p", program.id()}).chains) by_why.insert(names_in(chain).front());
  EXPECT_EQ(by_why, stuck);
  watch.stop();
  EXPECT_EQ(victims_in(incidents_in(scratch.path("dir"))), stuck);
}

}  // namespace
}  // namespace lockfilter::test
