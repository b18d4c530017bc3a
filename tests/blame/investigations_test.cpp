// Stalls whose culprit is known. It must come first in blame, and in a recording of the lock's holders.
#include <csignal>

#include "base/text.hpp"
#include "profile/report/grouping.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

using report::Key;
using report::State;

/// The task and the state that a recording of `filter` puts first.
void expect_recorded(const std::string& filter, std::string_view comm, std::optional<State> state,
                     std::string_view function) {
  const Recording recording({filter, "-a", "-g", "-F", "500", "--duration", "1500ms"});
  const report::Row first = group_by(recording.rows(), {Key::comm, Key::state}).at(0);
  EXPECT_EQ(first.comm, comm) << recording;
  EXPECT_TRUE(!state || first.state == state) << recording;
  EXPECT_GT(recording.weight(in(function)), 0U) << recording;
}

TEST(GuestInvestigation, AMoverSleepsWithCgroupMutex) {
  const Stall stall({"cgroup"});
  const Blame blame({"-p", stall.victim(), "--duration", "3s"});
  EXPECT_EQ(blame.lock().at("name"), "cgroup_mutex") << blame;
  EXPECT_EQ(blame.lock().at("kind"), "mutex");
  EXPECT_EQ(blame.holder().at("comm"), "mover") << blame;
  EXPECT_EQ(blame.holder().at("state"), "sleeping") << blame;
  EXPECT_TRUE(passes_through(blame.holder(), "rcu_sync_enter")) << blame;
  EXPECT_EQ(blame.lock().at("victims").at(0).at("comm"), "mkcg");
  EXPECT_LT(blame.unknown_share(), 0.05) << blame;
}

TEST(GuestInvestigation, IpAddsAndDeletesUnderRtnlMutex) {
  ASSERT_EQ(run({"sh", "-c", "insmod $GUEST_KERNEL/modules/drivers/net/veth.ko*"}).err, "");
  const Scratch scratch;
  const std::string batch =
      scratch.write("batch", join(Words(15, "link add v0 type veth peer name v1\nlink del v0\n"), ""));
  const Stall stall({"rtnl"});
  // On an idle guest, expedited grace periods are so short that the samples can miss them all.
  const std::string usual = run({"sh", "-c", "cat $0; echo 1 >$0", "/sys/kernel/rcu_normal"}).out;
  const Blame blame({"-p", stall.victim(), "--", "ip", "-batch", batch});
  run({"sh", "-c", "echo $0 >/sys/kernel/rcu_normal", usual});
  EXPECT_EQ(blame.lock().at("name"), "rtnl_mutex") << blame;
  EXPECT_EQ(blame.holder().at("comm"), "ip") << blame;
  EXPECT_GT(blame.share("ip", "veth_newlink"), 0) << blame;
  EXPECT_GT(blame.share("ip", "rtnl_dellink"), 0) << blame;
  EXPECT_GT(blame.share("ip", "synchronize_rcu", "sleeping"), 0) << blame;
  EXPECT_LT(blame.unknown_share(), 0.05) << blame;
}

void expect_scraper(const Stall& stall, const Blame& blame) {
  EXPECT_EQ(blame.lock().at("name"), "mmap_lock@" + stall.victim()) << blame;
  EXPECT_EQ(blame.lock().at("kind"), "rwsem");
  EXPECT_EQ(blame.holder().at("comm"), "scraper") << blame;
  EXPECT_GT(blame.share("scraper", "smaps_pte_range"), 2 * blame.share("peeker")) << blame;
}

TEST(Investigation, AScraperReadsUnderMmapLock) {
  const Stall stall({"smaps"});
  const Blame blame({"-p", stall.victim(), "--duration", "2s"});
  expect_scraper(stall, blame);
  EXPECT_LT(blame.unknown_share(), 0.1) << blame;
  if (std::getenv("GUEST_NAME") != nullptr)
    expect_recorded(concat("lock_blocking(mmap_lock@", stall.pid(), ")"), "scraper", {}, "smaps_pte_range");
}

TEST(GuestInvestigation, TheScraperIsThrottled) {
  const Stall stall({"throttled"});
  const Blame blame({"-p", stall.victim(), "--duration", "3s"});
  expect_scraper(stall, blame);
  EXPECT_EQ(blame.holder().at("state"), "throttled") << blame;
  EXPECT_EQ(blame.holder().at("cgroup"), "/mon");
  expect_recorded(concat("lock_blocking(mmap_lock@", stall.pid(), ")"), "scraper", State::throttled,
                  "smaps_pte_range");
}

TEST(Investigation, TheHolderSleptBeforeWeStartedAndNeverWakes) {
  const Stall stall({"stuck"});
  const Blame blame({"-p", stall.victim(), "--duration", "1s"});
  EXPECT_EQ(blame.lock().at("wait_ns"), blame.json.at("duration_ns")) << blame;
  EXPECT_EQ(blame.lock().at("unfinished_waits"), 1);
  EXPECT_EQ(blame.lock().at("kind"), "mutex");
  EXPECT_EQ(blame.lock().at("waited_in"), "pipe_ioctl");
  EXPECT_GT(blame.share("sleeper", "sock_alloc_send_pskb", "sleeping"), 0.99) << blame;
  if (std::getenv("GUEST_NAME") == nullptr) return;
  EXPECT_THAT(blame.lock().at("slab_cache").dump(), testing::HasSubstr("kmalloc"));
  expect_recorded(concat("lock_blocking(", blame.lock().at("name").get<std::string>(), ")"), "sleeper",
                  State::sleeping, "sock_alloc_send_pskb");
}

TEST(GuestInvestigation, AScannerReadsUnderTasklistLock) {
  const Stall stall({"tasklist"});
  const Blame untracked({"-p", stall.victim(), "--duration", "1s"});
  EXPECT_EQ(untracked.lock().at("name"), "tasklist_lock") << untracked;
  EXPECT_EQ(untracked.lock().at("kind"), "rwlock");
  EXPECT_EQ(untracked.lock().at("needs_tracking"), true);
  EXPECT_EQ(untracked.share("scanner", "do_wait"), 0) << untracked;

  const Blame blame({"-p", stall.victim(), "--lock", "tasklist_lock", "--duration", "2s"});
  EXPECT_EQ(blame.json.at("lock_count"), 1) << blame;
  EXPECT_EQ(blame.holder().at("comm"), "scanner") << blame;
  EXPECT_TRUE(passes_through(blame.holder(), "do_wait")) << blame;
  expect_recorded("lock_blocking(tasklist_lock):R", "scanner", {}, "do_wait");
}

TEST(Investigation, OneStallAmongThousandsOfShortWaits) {
  const Stall stall({"once"});
  const auto cause_the_stall = [&](const Process&) {
    ::sleep(1);
    stall.signal(SIGUSR1);
    ::sleep(2);
  };
  std::optional<Blame> long_ones;
  const Blame all({"-p", stall.victim()}, [&](const Process&) {
    long_ones.emplace(Words{"-p", stall.victim(), "--over", "100ms"}, cause_the_stall);
  });
  EXPECT_EQ(all.holder().at("comm"), "chatter") << all;
  EXPECT_GT(all.lock().at("waits"), 10 * long_ones->lock().at("waits").get<int>());

  // On a busy machine, some of the short waits are long too.
  int explained = 0;
  for (const Json& wait : long_ones->json.at("long_waits")) {
    EXPECT_GE(wait.at("wait_ns"), 100'000'000);
    const Json& holders = wait.at("holders");
    if (!holders.empty() && holders[0].at("comm") == "staller" && holders[0].at("blamed_ns") > 150'000'000)
      ++explained;
  }
  EXPECT_GT(explained, 0) << *long_ones;
}

TEST(Investigation, AHolderWaitsForAnotherLock) {
  const Stall stall({"chain"});
  const Blame blame({"-p", stall.victim(), "--duration", "2s"});
  ASSERT_EQ(blame.holder().at("comm"), "middle") << blame;
  std::map<std::string, std::uint64_t> awaited;
  for (const Json& holder : blame.lock().at("holders")) {
    if (holder.at("waiting_for").is_string())
      awaited[holder.at("waiting_for")] += holder.at("blamed_ns").get<std::uint64_t>();
  }
  ASSERT_FALSE(awaited.empty()) << blame;
  const std::string inode_lock =
      std::ranges::max_element(awaited, {}, [](const auto& entry) { return entry.second; })->first;
  EXPECT_THAT(inode_lock, testing::EndsWith(" as rwsem"));

  const Blame next({"-p", blame.holder().at("pid").dump(), "--lock", inode_lock, "--duration", "1s"});
  EXPECT_EQ(next.lock().at("name"), inode_lock) << next;
  EXPECT_EQ(next.holder().at("comm"), "writer") << next;
}

}  // namespace
}  // namespace lockfilter::test
