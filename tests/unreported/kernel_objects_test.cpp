// The locks of VMAs, sockets and folios, and one that is only ever tried.
#include <fcntl.h>

#include <netinet/in.h>

#include <sys/socket.h>

#include "base/file.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unreported/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

TEST(VmaLocks, AScraperOfSmapsIsTheHolder) {
  const Stall stall({"vma"});
  const Blame blame({"-p", stall.victim()}, [&](const Process&) { stall.await_waits(30); });
  // Before 7.3, reading smaps takes mmap_lock.
  const bool takes_vma_locks = read_file("/proc/kallsyms").find(" lock_next_vma") != std::string::npos;
  EXPECT_EQ(blame.lock().at("kind"), takes_vma_locks ? "vma" : "rwsem") << blame;
  EXPECT_EQ(blame.lock().at("object"), formatted("app[{}]", stall.pid()));
  EXPECT_GT(blame.share("scraper", "smap"), 0.6) << blame;
  EXPECT_EQ(blame.share("app"), 0) << blame;
}

/// The module holds each as the kernel's own code does, for a long time and in one function.
class GuestObjectLocks : public testing::Test {
 protected:
  void expect_found(const std::string& kind, int file, const std::string& object,
                    const std::function<int()>& wait) {
    const std::string chosen = formatted("fd={} {}", file, kind);
    guest_kernel();
    {
      const Process holder(looping("holder", [&] {
        act(chosen + ".nap");
        ::usleep(5000);
      }));
      const Process victim(looping("victim", [&] { wait(), ::usleep(2000); }));
      const Blame blame({"-p", std::to_string(victim.pid())},
                        [&](const Process&) { await_waits(victim.pid(), 10); });
      EXPECT_EQ(blame.lock().at("kind"), kind) << blame;
      EXPECT_EQ(blame.lock().at("object"), object);
      EXPECT_GT(blame.share_with({{"comm", "holder"}, {"evidence", "release"}}), 0.8) << blame;
    }

    Callers callers([] { act("task.free"); });
    const Caller& holder = callers.add("holder", [&] { return act(chosen + ".hang"), 0; });
    const Caller& victim = callers.add("victim", wait);
    const Json chain = Why({"-p", std::to_string(victim.pid())}).of(victim.pid());
    EXPECT_THAT(names_in(chain), ElementsAre("victim", "holder")) << chain;
    EXPECT_EQ(waits_for(chain).at("object"), object);
    const Recording recording({formatted("lock_waiting({})", kind), "-p",
                               formatted("{},{}", holder.pid(), victim.pid()), "--duration", "100ms"});
    ASSERT_EQ(recording.rows().size(), 1U) << recording;
    EXPECT_EQ(recording.rows().front().comm, "victim");
  }
};

TEST_F(GuestObjectLocks, OfASocket) {
  const Fd socket{::socket(AF_INET, SOCK_STREAM, 0)};
  const sockaddr_in address{AF_INET, htons(8125), {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  expect_found("socket", socket.get(), "TCP 127.0.0.1:8125", [&] {
    const int on = 1;
    return ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  });
}

TEST_F(GuestObjectLocks, OfAFolio) {
  const Scratch scratch;
  const std::string path = scratch.write("page", "x");
  const Fd file{::open(path.c_str(), O_RDWR)};
  expect_found("folio", file.get(), path, [&] { return ::pwrite(file.get(), "y", 1, 0); });
}

// On 6.1 and 6.12, this file's reader tries rtnl_mutex and restarts its system call.
TEST(GuestTrylock, AReaderOfALinksSpeedWaitsOnlyIfTheKernelLetsItSleep) {
  load_module("veth");
  must_run({"sh", "-c", "ip link add near type veth peer name far && ip link set near up"});
  const AtEnd remove{[] { run({"ip", "link", "delete", "near"}); }};
  const Process reader(looping("reader", [] { try_read_file("/sys/class/net/near/speed"); }));
  Actor holder;
  holder.act(formatted("at={} chosen.mutex", hex(module_symbol("rtnl_mutex"))));
  const AtEnd release{[&] { holder.act("chosen.end_mutex"); }};
  const Blame blame({"-p", std::to_string(reader.pid()), "--duration", "1s"});
  const Json& time = blame.json.at("time");
  const double most_of_the_run = 0.95 * blame.json.at("duration_ns").get<double>();
  // Before 6.15 it tries the lock and restarts the system call, over and over.
  if (read_file(formatted("/proc/{}/stat", reader.pid())).find(") R ") != std::string::npos) {
    EXPECT_GT(time.at("running_ns").get<double>() + time.at("runnable_ns").get<double>(), most_of_the_run)
        << time;
    return;
  }
  EXPECT_EQ(blame.lock().at("name"), "rtnl_mutex") << blame;
  EXPECT_EQ(blame.holder().at("tid"), holder.tid()) << blame;
  EXPECT_GT(time.at("lock_ns").get<double>(), most_of_the_run) << time;
}

}  // namespace
}  // namespace lockfilter::test
