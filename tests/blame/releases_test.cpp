// Locks that record no holder, with no --lock and so no function hook. The module makes the truth known.
#include "base/text.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/features.hpp"
#include "tests/blame/scene.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

bool kernel_has(kallsyms::Feature feature) {
  return has(Internals::machine(guest_kernel())->kernel().types(), feature);
}

struct Contest {
  std::string name, lock;
  std::string take, drop;     ///< For the culprit.
  std::string decoy, victim;  ///< Each takes the lock and drops it.
};

void PrintTo(const Contest& contest, std::ostream* stream) {
  *stream << contest.name;
}  // NOLINT(*naming): GoogleTest's.

using GuestReleases = testing::TestWithParam<Contest>;

TEST_P(GuestReleases, NameTheHolderAndNotADecoyThatTakesTheLockMoreOften) {
  const Contest& contest = GetParam();
  guest_kernel();
  const std::string hold =
      formatted("{} {} {}", contest.take, repeated(2, repeated(6, "work=1") + " " + repeated(14, "task.nap")),
                contest.drop);
  Process victim([&] {
    ::raise(SIGSTOP);
    for (int round = 0; round < 12; ++round) act(contest.victim + " task.nap task.nap task.nap");
    return 0;
  });
  const Blame blame({"-p", std::to_string(victim.pid())}, [&](const Process&) {
    const Process culprit(looping("culprit", [&] { act(hold + " task.nap"); }));
    const Process decoy(looping("decoy", [&] { act(repeated(10, contest.decoy) + " task.nap"); }));
    await_name(decoy, "decoy");
    await_sleep(culprit.pid());
    victim.signal(SIGCONT);
    ASSERT_TRUE(eventually([&] { return victim.has_ended(); }));
  });
  std::cout << contest.name << ": culprit " << blame.share("culprit") << ", decoy " << blame.share("decoy")
            << '\n';
  EXPECT_EQ(blame.lock().at("name"), "truth:" + contest.lock) << blame;
  EXPECT_GE(blame.share("culprit"), 0.9) << blame;
  EXPECT_LT(blame.share("decoy"), 0.01) << blame;
  EXPECT_EQ(blame.holder().at("evidence"), "release") << blame;
  EXPECT_GT(blame.share("culprit", "task_nap", "sleeping"), 0.3) << blame;
  EXPECT_GT(blame.share("culprit", "truth_state_1", "running"), 0) << blame;
}

INSTANTIATE_TEST_SUITE_P(
    Guest, GuestReleases,
    testing::Values(Contest{"Readers", "rwsem_a", "rwsem_a.read", "rwsem_a.end_read",
                            "rwsem_a.read rwsem_a.end_read", "rwsem_a.write rwsem_a.end_write"},
                    Contest{"Semaphore", "semaphore_a", "semaphore_a.take", "semaphore_a.drop",
                            "semaphore_a.take semaphore_a.drop", "semaphore_a.take semaphore_a.drop"},
                    Contest{"PercpuWriter", "percpu_a", "percpu_a.write", "percpu_a.end_write",
                            "percpu_a.read percpu_a.end_read", "percpu_a.read percpu_a.end_read"}),
    testing::PrintToStringParamName());

double share_of(const Json& lock, int tid) {
  double sum = 0;
  for (const Json& holder : lock.at("holders"))
    sum += holder.at("tid") == tid ? holder.at("blamed_ns").get<double>() : 0;
  return sum / lock.at("wait_ns").get<double>();
}

// One run of blame for several scenes, each on a lock of its own.
TEST(GuestRelease, EachReaderIsNamedWhereTheKernelTellsAndAnInterruptNamesNobody) {
  Actor early, late, writer, interrupted, percpu_reader, percpu_writer;
  const std::string a_while = "repeat=60 task.nap";
  const Blame blame({"-p", std::to_string(::getpid()), "--top", "0"}, [&](const Process&) {
    early.act("rwsem_b.read");
    late.act("rwsem_b.read");
    writer.block_on("rwsem_b.write rwsem_b.end_write");
    act(a_while);
    early.act("rwsem_b.end_read");
    act(a_while);
    late.act("rwsem_b.end_read");
    writer.finish();

    early.act("semaphore_a.take");
    writer.block_on("semaphore_a.take semaphore_a.drop");
    act(a_while);
    interrupted.act("irq=semaphore_a.drop");
    writer.finish();

    // The second writer's wait is one that every kernel reports. It goes on to wait for the reader.
    percpu_writer.act("percpu_a.write");
    percpu_reader.block_on("percpu_a.read");
    writer.block_on("percpu_a.write percpu_a.end_write");
    percpu_writer.act("percpu_a.end_write");
    percpu_reader.finish();
    act("repeat=150 task.nap");
    percpu_reader.act("percpu_a.end_read");
    writer.finish();
  });
  const Json rwsem = lock_named(blame.json, "truth:rwsem_b");
  if (kernel_has(kallsyms::Feature::contended_release)) {
    EXPECT_GT(share_of(rwsem, early.tid()), 0.1) << rwsem;
    EXPECT_GT(share_of(rwsem, late.tid()), share_of(rwsem, early.tid())) << rwsem;
  }
  EXPECT_GE(share_of(rwsem, early.tid()) + share_of(rwsem, late.tid()), 0.9) << rwsem;
  EXPECT_THAT(lock_named(blame.json, "truth:semaphore_a").at("holders"), testing::IsEmpty());
  const Json percpu = lock_named(blame.json, "truth:percpu_a");
  EXPECT_EQ(percpu.at("holders").at(0).at("tid"), percpu_reader.tid()) << percpu;
}

// Since 6.12 the kernel reports nothing of a writer that waits only for readers.
TEST(GuestRelease, APercpuWriterWaitsForItsReaderWhetherItCameBeforeUsOrAfter) {
  for (const bool comes_first : {true, false}) {
    Actor reader, writer, latecomer;
    const auto block = [&] {
      reader.act("percpu_a.read");
      writer.block_on("percpu_a.write percpu_a.end_write");
      act("repeat=50 task.nap");  // For its grace period.
    };
    if (comes_first) block();
    std::chrono::nanoseconds held{};
    const Blame blame({"-p", std::to_string(::getpid()), "--top", "0"}, [&](const Process&) {
      if (!comes_first) block();
      // It wakes the writer as it backs off, and holds nothing.
      act("repeat=10 task.nap");
      latecomer.block_on("percpu_a.read percpu_a.end_read");
      const auto start = std::chrono::steady_clock::now();
      act("repeat=100 task.nap");
      held = std::chrono::steady_clock::now() - start;
      reader.act("percpu_a.end_read");
      writer.finish();
      latecomer.finish();
    });
    const Json lock = lock_named(blame.json, "truth:percpu_a");
    double waited = 0;
    for (const Json& victim : lock.at("victims"))
      waited += victim.at("tid") == writer.tid() ? victim.at("wait_ns").get<double>() : 0;
    EXPECT_GE(waited, held.count() * 0.9) << lock;
    EXPECT_EQ(lock.at("holders").at(0).at("tid"), reader.tid()) << lock;
    EXPECT_EQ(share_of(lock, latecomer.tid()), 0) << lock;
  }
}

TEST(GuestRelease, AHookedReaderIsNamedThoughItNeverLetsGo) {
  Actor reader, writer;
  const Blame blame({"-p", std::to_string(::getpid()), "--lock", "rwsem_a"}, [&](const Process&) {
    reader.act("rwsem_a.read");
    writer.block_on("rwsem_a.write rwsem_a.end_write");
    act("repeat=40 task.nap");
  });
  reader.act("rwsem_a.end_read");
  writer.finish();
  EXPECT_GE(share_of(blame.lock(), reader.tid()), 0.9) << blame;
  EXPECT_EQ(blame.holder().at("evidence"), "hook") << blame;
}

}  // namespace
}  // namespace lockfilter::test
