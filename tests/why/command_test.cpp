// What needs neither a module nor the whole machine.
#include <chrono>

#include "tests/why/why.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

TEST(NativeWhy, SaysInOneLineThatNothingIsStuck) {
  const Caller idler("idler", ::pause);
  EXPECT_EQ(text_from({"why", "-p", std::to_string(idler.pid())}), "nothing is stuck in that target\n");
  EXPECT_EQ(Why({"-p", std::to_string(idler.pid())}).chains, Json::array());
  EXPECT_THAT(run_lockfilter({"why", "-p", "4194304"}).err,
              testing::HasSubstr("there is no process 4194304"));
}

TEST(NativeWhy, GroupsVictimsUnderTheirRootsAndTellsForHowLong) {
  const auto before = std::chrono::steady_clock::now();
  const Stall stall({"stuck", "2", "41"});
  const auto after = std::chrono::steady_clock::now();
  ::usleep(500'000);
  const auto asked = std::chrono::steady_clock::now();
  const Why why({"-p", stall.victim()});
  const auto answered = std::chrono::steady_clock::now();

  ASSERT_EQ(why.chains.size(), 2U) << why.chains;
  EXPECT_EQ(why.chains[0].at("victims").get<int>() + why.chains[1].at("victims").get<int>(), 41);
  EXPECT_GE(why.chains[0].at("wait_ns"), why.chains[1].at("wait_ns"));
  for (const Json& chain : why.chains) {
    EXPECT_THAT(names_in(chain), ElementsAre("victim", "sleeper"));
    EXPECT_EQ(waits_for(chain).at("class"), "pipe_inode_info::mutex");
    EXPECT_EQ(chain.at("links").at(1).at("evidence"), "owner");
    EXPECT_EQ(chain.at("links").at(1).at("operation"), "splice");
    EXPECT_EQ(chain.at("cause"), "peer");
    EXPECT_EQ(chain.at("cycle"), false);
    const std::chrono::nanoseconds waited{chain.at("waiters").at(0).at("off_cpu_ns").get<std::int64_t>()};
    EXPECT_TRUE(waited >= asked - after && waited <= answered - before) << chain;
  }
  EXPECT_THAT(text_from({"why", "-p", stall.victim()}),
              ContainsRegex("victim.[0-9]+. \\(21 threads\\)  ioctl FIONREAD  asleep for up to"));
}

TEST(NativeWhy, AChainOfAThousandEndsInAShortAnswer) {
  const Stall stall({"vfork", "1000"});
  const Why why({"-p", stall.victim()});
  ASSERT_EQ(why.chains.size(), 1U);
  const Words names = names_in(why.chains[0]);
  ASSERT_EQ(names.size(), 1002U);
  EXPECT_THAT(std::span(names).last(3), ElementsAre("launcher", "helper", "sleeper"));
  EXPECT_EQ(waits_for(why.chains[0]).at("kind"), "vfork");

  const std::string text = text_from({"why", "-p", stall.victim()});
  EXPECT_LE(std::ranges::count(text, '\n'), 16);
  EXPECT_THAT(text, testing::HasSubstr("... 997 more links"));
  EXPECT_THAT(
      text, ContainsRegex(
                "\ncause: sleeper holds pipe_inode_info::mutex [^\n]*in splice, and waits for a local peer\n"
                "try: have the process at the other end from sleeper[^\n]*\n$"));
}

TEST(NativeChains, BlameFollowsAWaitThatIsForNoLock) {
  const Stall stall({"vfork", "2"});
  const Blame blame({"-p", stall.victim(), "--duration", "300ms"});
  const Json& chain = blame.json.at("chains").at(0);
  EXPECT_THAT(names_in(chain), ElementsAre("launcher", "launcher", "helper", "sleeper"));
  EXPECT_EQ(chain.at("wait_ns"), blame.json.at("duration_ns"));
}

/// The part of the waiting that is followed to the root of "stalls renames".
double share_at_backup(const Blame& blame) {
  double at_root = 0;
  for (const Json& chain : blame.json.at("chains")) {
    if (names_in(chain) == Words{"frontend", "mover", "linker", "backup"})
      at_root += chain.at("wait_ns").get<double>();
  }
  return at_root / blame.json.at("wait_ns").get<double>();
}

class NativeRenames : public testing::Test {
 protected:
  const std::string path{trim(must_run({"mktemp", "-d", "-p", "/dev/shm"}))};
  const AtEnd clean_up{[this] { run({"rm", "-r", path}); }};
  const Stall stall{{"renames", path}};
  const std::function<void(const Process&)> for_a_while = [this](const Process&) { stall.await_waits(20); };
};

TEST_F(NativeRenames, OtherTasksStuckLocksNeitherBreakAChainNorCrowdOutItsFirstLock) {
  {
    const Stall others({"stuck", "600", "600"});
    const Blame blame({"-p", stall.victim()}, for_a_while);
    EXPECT_GT(share_at_backup(blame), 0.8) << blame;
  }
  const Stall others({"stuck", "5000", "5000"});
  const Blame blame({"-p", stall.victim(), "--duration", "1s"});
  EXPECT_EQ(blame.json.at("losses").at("unsampled_waits"), 0);
  EXPECT_GT(blame.share("mover"), 0.8) << blame;
}

TEST_F(NativeRenames, BlameFollowsHoldersThatComeAndGoAndCountsNoTimeTwice) {
  const Blame one({"-p", stall.victim()}, for_a_while);
  EXPECT_GT(share_at_backup(one), 0.8) << one;
  // The target may meet a spinlock too, but never the locks that only its holders wait for.
  for (const Json& lock : one.json.at("locks")) EXPECT_NE(lock.at("class"), "inode::i_rwsem") << lock;

  const Blame all({"--tree", "-p", stall.victim()}, for_a_while);
  double in_chains = 0;
  for (const Json& chain : all.json.at("chains")) in_chains += chain.at("wait_ns").get<double>();
  EXPECT_LE(in_chains, all.json.at("wait_ns"));
  EXPECT_GT(in_chains, 0.9 * all.json.at("wait_ns").get<double>());

  const std::string text = text_from({"blame", "--tree", "-p", stall.victim(), "--duration", "2s"});
  EXPECT_THAT(
      text,
      ContainsRegex(
          "s_vfs_rename_mutex  mutex  waited.*%  mover.*%  linker.*%  backup.*(with the same root.*){2}"
          "\ncause: backup (allocates space for|truncates) [^\n]*image, and [^\n]*\n(try: [^\n]*\n)?$"));
}

}  // namespace
}  // namespace lockfilter::test
