// Stalls whose culprit is known. It must come first in blame, and in a recording of the lock's holders.
#include <sys/resource.h>
#include <csignal>

#include "arch/host.hpp"
#include "base/text.hpp"
#include "filter/compile/internals.hpp"
#include "profile/report/grouping.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

using report::Key;
using report::State;

using Meanwhile = std::function<void(const Process&)>;

Meanwhile for_waits(const Stall& stall, std::size_t count) {
  return [&stall, count](const Process&) { stall.await_waits(count); };
}

/// For a victim that spins, and so is never seen to wait. It sleeps between its steps. A timer falls into
/// about one step in twenty, so it takes this many steps to be sure of a sample.
Meanwhile for_many_steps(const Stall& stall) {
  return [&stall](const Process&) {
    constexpr std::uint64_t count = 1000;
    const std::uint64_t before = switches_of(stall.pid());
    ASSERT_TRUE(eventually([&] { return switches_of(stall.pid()) >= before + count; }));
  };
}

/// The task and the state that a recording of `filter` puts first.
void expect_recorded(const std::string& filter, const Meanwhile& meanwhile, std::string_view comm,
                     std::optional<State> state, std::string_view function) {
  const Recording recording({filter, "-a", "-g", "-F", "500"}, meanwhile);
  ASSERT_THAT(recording.rows(), testing::Not(testing::IsEmpty())) << recording;
  const report::Row first = group_by(recording.rows(), {Key::comm, Key::state}).at(0);
  EXPECT_EQ(first.comm, comm) << recording;
  EXPECT_TRUE(!state || first.state == state) << recording;
  EXPECT_GT(recording.weight(in(function)), 0U) << recording;
}

TEST(GuestInvestigation, AMoverSleepsWithCgroupMutex) {
  const Stall stall({"cgroup"});
  const Blame blame({"-p", stall.victim()}, for_waits(stall, 10));
  EXPECT_EQ(blame.lock().at("name"), "cgroup_mutex") << blame;
  EXPECT_EQ(blame.lock().at("kind"), "mutex");
  EXPECT_EQ(blame.holder().at("comm"), "mover") << blame;
  EXPECT_EQ(blame.holder().at("evidence"), "owner") << blame;
  EXPECT_EQ(blame.holder().at("state"), "sleeping") << blame;
  EXPECT_TRUE(passes_through(blame.holder(), "rcu_sync_enter")) << blame;
  EXPECT_EQ(blame.lock().at("victims").at(0).at("comm"), "mkcg");
  EXPECT_LT(blame.unknown_share(), 0.05) << blame;
}

TEST(GuestInvestigation, IpAddsAndDeletesUnderRtnlMutex) {
  load_module("veth");
  const Scratch scratch;
  const std::string batch =
      scratch.write("batch", join(Words(5, "link add v0 type veth peer name v1\nlink del v0\n"), ""));
  const Stall stall({"rtnl"});
  // On an idle guest, expedited grace periods are so short that the samples can miss them all.
  const std::string usual = run({"sh", "-c", "cat $0; echo 1 >$0", "/sys/kernel/rcu_normal"}).out;
  const Blame blame({"-p", stall.victim()}, [&](const Process&) {
    Process ip(Words{"sh", "-c", "while [ -e $0 ]; do ip -batch $0; done", batch});
    stall.await_waits(40);
    ::unlink(batch.c_str());
    ip.wait();
  });
  run({"sh", "-c", "echo $0 >/sys/kernel/rcu_normal", usual});
  EXPECT_EQ(blame.lock().at("name"), "rtnl_mutex") << blame;
  EXPECT_EQ(blame.holder().at("comm"), "ip") << blame;
  EXPECT_GT(blame.share("ip", "veth_newlink"), 0) << blame;
  EXPECT_GT(blame.share("ip", "rtnl_dellink"), 0) << blame;
  EXPECT_GT(blame.share("ip", "synchronize_rcu", "sleeping"), 0) << blame;
  EXPECT_LT(blame.unknown_share(), 0.05) << blame;
}

/// Returns the scraper's largest entry. It has one for each stack, so another task's can be larger.
Json expect_scraper(const Stall& stall, const Blame& blame) {
  EXPECT_EQ(blame.lock().at("name"), "mmap_lock@" + stall.victim()) << blame;
  EXPECT_EQ(blame.lock().at("kind"), "rwsem");
  EXPECT_GT(blame.share("scraper", "smaps_pte_range"), 2 * blame.share("peeker")) << blame;
  for (const Json& holder : blame.lock().at("holders")) {
    if (holder.at("comm") != "scraper") continue;
    EXPECT_EQ(holder.at("evidence"), "release") << blame;
    return holder;
  }
  throw std::runtime_error("the scraper is no holder: " + blame.json.dump());
}

TEST(Investigation, AScraperReadsUnderMmapLock) {
  const Stall stall({"smaps"});
  const Blame blame({"-p", stall.victim()}, for_waits(stall, 30));
  expect_scraper(stall, blame);
  EXPECT_LT(blame.unknown_share(), 0.1) << blame;
  if (std::getenv("GUEST_NAME") != nullptr)
    expect_recorded(formatted("lock_blocking(mmap_lock@{})", stall.pid()), for_waits(stall, 20), "scraper",
                    {}, "smaps_pte_range");
}

TEST(GuestInvestigation, TheScraperIsThrottled) {
  // In 6.18 and 7.3 a task is throttled only on its way back to user space, and so never as a holder.
  const Kernel kernel = Kernel::running();
  const bool runs_on =
      Internals::machine(kernel)->kernel().types().member("task_struct", "throttled").has_value();
  const State state = runs_on ? State::running : State::throttled;
  const Stall stall({"throttled"});
  const Blame blame({"-p", stall.victim()}, for_waits(stall, 10));
  const Json scraper = expect_scraper(stall, blame);
  EXPECT_EQ(scraper.at("state"), name_of(state)) << blame;
  EXPECT_EQ(scraper.at("cgroup"), "/mon");
  expect_recorded(formatted("lock_blocking(mmap_lock@{})", stall.pid()), for_waits(stall, 6), "scraper",
                  state, "smaps_pte_range");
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
  const bool lists_variables = !arch::is_arm64 || std::getenv("GUEST_NAME") != std::string("6.1");
  EXPECT_THAT(blame.lock().at("slab_cache").dump(), testing::HasSubstr(lists_variables ? "kmalloc" : "null"));
  expect_recorded(
      formatted("lock_blocking({})", blame.lock().at("name").get<std::string>()), [](const Process&) {},
      "sleeper", State::sleeping, "sock_alloc_send_pskb");
}

TEST(GuestInvestigation, AScannerReadsUnderTasklistLock) {
  const Stall stall({"tasklist"});
  // It attaches hooks by itself, which takes a while.
  const Blame unasked({"-p", stall.victim()}, [&](const Process& running) {
    const std::string descriptors = formatted("/proc/{}/fdinfo", children_of(running.pid()).at(0));
    const auto hooks = [&] {
      return run({"sh", "-c", "cat $0/* | grep -c 'attach_type:.2[45]'", descriptors}).out;
    };
    ASSERT_TRUE(eventually([&] { return hooks() != "0\n"; }));
    for (int i = 0; i < 2; ++i) for_many_steps(stall)(running);
  });
  EXPECT_EQ(unasked.lock().at("name"), "tasklist_lock") << unasked;
  EXPECT_EQ(unasked.lock().at("kind"), "rwlock");
  EXPECT_EQ(unasked.holder().at("comm"), "scanner") << unasked;
  EXPECT_EQ(unasked.holder().at("evidence"), "hook");

  const Blame blame({"-p", stall.victim(), "--lock", "tasklist_lock"}, for_many_steps(stall));
  EXPECT_EQ(blame.json.at("lock_count"), 1) << blame;
  EXPECT_EQ(blame.holder().at("comm"), "scanner") << blame;
  EXPECT_TRUE(passes_through(blame.holder(), "do_wait")) << blame;
  expect_recorded("lock_blocking(tasklist_lock):R", for_many_steps(stall), "scanner", {}, "do_wait");
}

TEST(Investigation, OneStallAmongThousandsOfShortWaits) {
  const Stall stall({"once"});
  const auto cause_the_stall = [&](const Process&) {
    stall.await_waits(40);
    stall.signal(SIGUSR1);
    ASSERT_TRUE(eventually([&] { return stall.out().ends_with("stalled\n"); }));
    stall.await_waits(40);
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
  // Beside other tests the holder would mostly wait for a CPU, which is another stall.
  const pid_t middle = children_of(stall.pid()).at(1);
  ASSERT_EQ(::setpriority(PRIO_PROCESS, middle, -20), 0);
  const Blame blame({"-p", stall.victim()}, for_waits(stall, 20));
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

  const Json& chain = blame.json.at("chains").at(0);
  EXPECT_THAT(names_in(chain), testing::ElementsAre("victim", "middle", "writer")) << chain;
  EXPECT_EQ(chain.at("links").at(1).at("waits_for").at("name"), inode_lock);
}

}  // namespace
}  // namespace lockfilter::test
