// blame --lock rcu: the waits for grace periods, and the readers that delay them.
#include <sys/prctl.h>

#include <csignal>

#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/why/why.hpp"

namespace lockfilter::test {
namespace {

TEST(GuestGracePeriods, AreBlamedOnTheReaderAndNotOnATaskThatOnlyRuns) {
  guest_kernel();
  pin_grace_period_thread(0);
  const AtEnd unpin{[] { pin_grace_period_thread(-1); }};
  Process victim([] {
    ::prctl(PR_SET_NAME, "victim");
    pin_to_cpu(0);
    ::raise(SIGSTOP);
    act("repeat=2 sleep=100 rcu.wait sleep=100 rcu.flush");
    return 0;
  });
  const auto on_cpu = [](int cpu, const char* name, const std::string& script) {
    return [=] {
      pin_to_cpu(cpu);
      return looping(name, [&] { act(script); })();
    };
  };
  const Blame blame({"--lock", "rcu", "-p", std::to_string(victim.pid())}, [&](const Process&) {
    const Process reader(on_cpu(1, "reader", "rcu.read task.loop rcu.end_read task.nap"));
    const Process timer(on_cpu(0, "timer", "sleep=800 task.free"));
    const Process decoy(on_cpu(0, "decoy", "work=1 task.nap"));
    await_name(reader, "reader");
    await_name(decoy, "decoy");
    victim.signal(SIGCONT);
    ASSERT_TRUE(eventually([&] { return victim.has_ended(); }));
  });
  EXPECT_EQ(blame.lock().at("name"), "rcu") << blame;
  EXPECT_EQ(blame.lock().at("waits"), 4) << blame;
  EXPECT_EQ(blame.lock().at("victims").at(0).at("comm"), "victim") << blame;
  EXPECT_GT(blame.share("reader"), 0.7) << blame;
  EXPECT_LT(blame.share("decoy"), 0.01) << blame;
}

}  // namespace
}  // namespace lockfilter::test
