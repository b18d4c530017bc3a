// Sleeps and wake-ups, as the kernel's side reports them. The instants are about a millisecond apart.
#include <sys/syscall.h>

#include "stalls/output/json.hpp"
#include "stalls/output/text.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class WakeUps : public Replay {
 protected:
  static constexpr std::uint64_t top_of_stack = 0x7000'0000;

  static lf_channel socket(lf_channel_end end, bool writes = false, std::uint8_t network = 127) {
    lf_channel channel{1, static_cast<__u8>(end), writes, LF_INET, 5432, 5432};
    channel.addresses = {{network, 0, 0, 1}, {network, 0, 0, 5}};
    return channel;
  }

  /// The user stack has that function, under one of the C library's.
  ReportedSleep sleep(Tid tid, std::uint64_t left, std::uint64_t woken, int syscall,
                      const std::string& function = "work", std::uint64_t depth = 0) {
    ReportedSleep made{
        {.interval = interval(tid, left, woken, syscall == SYS_nanosleep ? "do_nanosleep" : "read"),
         .task = task(tid),
         .complete_since = 1,
         .kernel_state = LF_TASK_INTERRUPTIBLE,
         .is_target = tid == victim,
         .instant_bits = 20},
        top_of_stack - depth};
    made.interval.woken = woken * ms;
    made.interval.switches = left;
    made.interval.stack.activity = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL, static_cast<__u16>(syscall)};
    made.interval.stack.user_stack = number_of({"syscall", function});
    return made;
  }

  lf_wake_up wake_up(const ReportedSleep& sleep, Tid waker) const {
    return {LF_WAKE_UP, sleep.interval.tid, sleep.interval.switches, sleep.interval.woken, LF_IN_TASK, 0, 0,
            1,          task(waker)};
  }

  void end(const ReportedSleep& sleep, const lf_wake_up& how) {
    attributor->add(how);
    attributor->add(sleep);
    asleep_ += sleep.is_target ? sleep.interval.woken - sleep.interval.left : 0;
  }
  void end(const ReportedSleep& sleep, Tid waker) { end(sleep, wake_up(sleep, waker)); }

  void time_out(const ReportedSleep& sleep) {
    lf_wake_up by_timer = wake_up(sleep, c);
    by_timer.context = LF_IN_HARDIRQ;
    end(sleep, by_timer);
  }

  ReportedSleep answer(std::uint64_t left, std::uint64_t woken, std::uint8_t network = 127) {
    ReportedSleep made = sleep(victim, left, woken, SYS_read);
    made.channel = socket(LF_CONNECTING_END, false, network);
    return made;
  }

  Report report() {
    attributor->finish({});
    Accounts accounts = attributor->accounts_with({});
    const Times times = attributor->times({{.asleep = asleep_}}, accounts, {});
    Report found = describe(accounts, SIZE_MAX, *this, {});
    found.times = times;
    found.duration_ns = 1000 * ms;
    EXPECT_EQ(to_json(from_json(to_json(found))), to_json(found));
    return found;
  }

  /// Milliseconds, by such as "v a b: timer".
  std::map<std::string, double> chains() {
    std::map<std::string, double> weights;
    const Report found = report();
    for (const Chain* chain : found.chains()) {
      const auto names = transformed(chain->links, [](const Link& link) { return link.task.comm; });
      weights[formatted("{}: {}", join(names, " "),
                        chain->cause().is_unseen ? "?" : name_of(chain->cause().cause))] +=
          1.0 * chain->wait_ns / ms;
    }
    return weights;
  }

  static auto about(const char* chain, double milliseconds) {
    return Pair(chain, DoubleNear(milliseconds, 6));
  }

 private:
  std::uint64_t asleep_ = 0;
};

TEST_F(WakeUps, AWaitIsDividedByWhatItsWakerDidMeanwhile) {
  time_out(sleep(b, 100, 150, SYS_nanosleep));
  end(sleep(a, 90, 160, SYS_futex), b);
  end(answer(100, 200), a);
  EXPECT_THAT(chains(),
              ElementsAre(about("v a b: cpu", 10), about("v a b: timer", 50), about("v a: cpu", 40)));
}

TEST_F(WakeUps, AWakerIsNotSaidToHaveRunBeforeItWasFollowed) {
  lf_wake_up late = wake_up(answer(100, 200), a);
  late.complete_since = 170 * ms;
  end(answer(100, 200), late);
  EXPECT_THAT(chains(), ElementsAre(about("v a: ?", 70), about("v a: cpu", 30)));
}

TEST_F(WakeUps, APacketFromAnotherMachineNamesItsAddressAndNotTheTaskThatItInterrupts) {
  lf_wake_up packet = wake_up(answer(100, 600, 10), a);
  packet.context = LF_IN_SOFTIRQ;
  packet.channel = socket(LF_ACCEPTED_END, true);
  packet.stack = frames({"process_backlog", "net_rx_action", "irq_exit_rcu", "write"});
  end(answer(100, 600, 10), packet);
  EXPECT_THAT(text_of(report(), {}),
              testing::AllOf(
                  HasSubstr("100%  nobody here: a packet from 10.0.0.5:5432 ended it"),
                  testing::EndsWith("cause: v waits for an answer from 10.0.0.5:5432\n"
                                    "try: check the server at 10.0.0.5:5432, and the network on the way\n")));
  packet.stack = frames({"process_backlog", "net_rx_action", "write"});
  packet.switches = 700;
  end(answer(700, 800), packet);
  EXPECT_THAT(chains(), ElementsAre(about("v a: cpu", 100)));
}

TEST_F(WakeUps, AServerThatAwaitsARequestIsIdleAndSoMayBeItsSubscriber) {
  ReportedSleep request = sleep(a, 50, 590, SYS_read);
  request.channel = socket(LF_ACCEPTED_END);
  end(request, b);
  end(answer(100, 600), a);
  const Report found = report();
  EXPECT_EQ(found.times->sleeps.at(0).is_idle, std::nullopt);
  EXPECT_EQ(found.times->sleeps.at(0).wakers.at(0).cause_object, "b[98]");
  EXPECT_THAT(text_of(found, {}), testing::Not(HasSubstr("cause:")));
}

TEST_F(WakeUps, AConditionIsAStallOnlyIfItIsDeeperThanAnotherSleepAndATaskEndsIt) {
  end(sleep(victim, 100, 300, SYS_futex, "await_job"), a);
  end(sleep(victim, 310, 400, SYS_futex, "await_result", 1000), b);
  time_out(sleep(victim, 410, 500, SYS_futex, "back_off", 2000));
  EXPECT_THAT(chains(), ElementsAre(about("v b: cpu", 90)));
  EXPECT_EQ(report().times->idle_ns, 290 * ms);
}

TEST_F(WakeUps, TheTriesOfALockAreOneWaitAndAFellowWaiterDidNotHoldIt) {
  const std::string monitor = "ObjectMonitor::EnterI(JavaThread*)";
  time_out(sleep(victim, 100, 108, SYS_futex, monitor));
  time_out(sleep(victim, 108, 172, SYS_futex, monitor));
  time_out(sleep(a, 90, 200, SYS_nanosleep));
  end(sleep(b, 95, 200, SYS_futex, monitor), a);
  end(sleep(victim, 172, 220, SYS_futex, monitor), b);
  EXPECT_THAT(chains(), ElementsAre(about("v a: timer", 100), about("v b: cpu", 20)));
  const Report found = report();
  EXPECT_EQ(found.locks.at(0).lock.text(), "java::monitor");
  EXPECT_EQ(found.locks.at(0).waits, 1U);
  EXPECT_EQ(found.times->lock_ns, 120 * ms);
  EXPECT_EQ(found.times->other_ns, 0U);
}

TEST_F(WakeUps, ALocksHolderLeadsOnToItsWaker) {
  for (std::uint64_t time = 101; time <= 200; ++time) attributor->add(owner(mutex, time, a, LF_SLEEPING));
  time_out(sleep(b, 50, 199, SYS_nanosleep));
  ReportedSleep full = sleep(a, 100, 200, SYS_write);
  full.channel = {1, LF_END_OF_PIPE, 1};
  end(full, b);
  full.interval.switches = 0;
  attributor->add(full.interval);
  attributor->add(wait(mutex, 100, 200));
  EXPECT_NEAR(chains().at("v a b: timer"), 99, 6);
}

TEST_F(WakeUps, EachRowOfTheTableIsToldByItsFunctionsAndItsCall) {
  const auto class_of = [](const char* call, const std::vector<std::string>& stack) {
    const UserWait* found = user_wait_of({.operation = {call}, .user_stack = stack});
    return !found                                       ? "none"
           : found->meaning == UserWait::Meaning::stall ? "stall"
                                                        : std::string(found->lock_class);
  };
  EXPECT_EQ(class_of("futex", {"libc.so.6+0x85f16", "pthread_cond_timedwait", "libpython3.12.so.1.0+0x2a1"}),
            "python::gil");
  EXPECT_EQ(class_of("futex", {"pthread_cond_wait", "libgomp.so.1+0x1f", "python3.11+0x2a1"}), "none");
  EXPECT_EQ(class_of("epoll_wait", {"epoll_wait", "WaitEventSetWait", "WaitLatch", "ProcSleep"}),
            "postgres::lock");
  EXPECT_EQ(class_of("write", {"write", "EmitErrorReport", "ProcSleep"}), "none");
  EXPECT_EQ(class_of("futex", {"syscall", "parking_lot::raw_mutex::RawMutex::lock_slow"}), "stall");
  EXPECT_EQ(class_of("futex", {"syscall", "flush(ProcSleep*, Unsafe_Park&)"}), "none");
}

// A lock is named by its first waiter, which may be in any of the functions that take it.
TEST(GlibcLocks, AreToldByTheirRarerTakersToo) {
  for (const auto& [function, lock_class] : std::map<std::string, std::string>{{"mallinfo2", "glibc::malloc"},
                                                                               {"dlvsym", "glibc::loader"},
                                                                               {"ftello", "glibc::stdio"},
                                                                               {"pthread_mutex_lock", ""}})
    EXPECT_EQ(glibc_class_of(std::vector<std::string>{"__lll_lock_wait_private", function}), lock_class);
}

}  // namespace
}  // namespace lockfilter::stalls
