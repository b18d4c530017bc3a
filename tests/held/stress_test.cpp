// The hooks under load: preemption, interrupts, attaching, and being killed.
#include <bpf/bpf.h>
#include <gmock/gmock.h>

#include <csignal>
#include <map>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kallsyms/symbols.hpp"
#include "tests/held/judge.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

const perf_event_attr millisecond_clock = software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000);

void await_samples(const Filter& filter, std::uint64_t count) {
  ASSERT_TRUE(eventually([&] { return filter.counters().seen >= count; }));
}

TEST(UnderLoad, OurOwnHooksAreNoRcuReaders) {
  Filter filter(
      compile("context == task && (lock_held(rcu):R || tid == 0 && lock_held(mutex))", guest_kernel()));
  Actor worker;
  Sampler sampler(millisecond_clock, worker.tid());
  const Attachment attachment = filter.attach(sampler.fd());
  std::size_t kept = 0;
  while (filter.counters().seen < 500)
    kept += sampler.during([&] { worker.act("repeat=100000 mutex_a.take mutex_a.drop"); }).size();
  // Most samples land in the hooks. A few are real readers, on the way into the script.
  EXPECT_LT(kept, filter.counters().seen / 50);
}

TEST(UnderLoad, OurOwnTracepointProgramsAreNoRcuReaders) {
  Filter filter(compile("context == task && (lock_held(rcu):R || tid == 0 && lock_held(mmap_lock@any))",
                        guest_kernel()));
  Actor worker;
  Sampler sampler(millisecond_clock, worker.tid());
  const Attachment attachment = filter.attach(sampler.fd());
  // The tracepoint has read sections of its own, for the mm's cgroup. Those are the kernel's.
  const auto functions =
      kallsyms::SymbolTable::parse(read_file("/proc/kallsyms"), "", /*with_generated_code=*/true);
  const auto is_in_our_program = [&](const Sampler::Sample& sample) {
    const kallsyms::Symbol* function = functions.containing(sample.ip);
    return function && function->name.starts_with("bpf_prog_");
  };
  Sampler unfiltered(millisecond_clock, worker.tid());
  unfiltered.enable();
  std::size_t kept = 0;
  for (std::size_t taken = 0; taken < 100;
       taken += std::ranges::count_if(unfiltered.take(), is_in_our_program))
    kept += std::ranges::count_if(sampler.during([&] { worker.act("repeat=20000 mmap.read mmap.end_read"); }),
                                  is_in_our_program);
  EXPECT_EQ(kept, 0);
}

TEST(UnderLoad, PreemptionInAHookLosesAndInventsNothing) {
  const std::string held = "lock_held(rwsem_a):R && lock_held(mutex) && lock_held(raw_a)";
  const std::string any_held = "lock_held(rwsem_a):R || lock_held(mutex) || lock_held(raw_a)";
  Filter filter(compile(formatted("period == 1000000 && !({}) || period == 1000001 && ({})", held, any_held),
                        guest_kernel()));
  // The first lives in the hooks; the second keeps waking up on its CPU.
  const Hammer busy(
      "repeat=2000 rwsem_a.read mutex_b.take raw_a.take raw_a.drop mutex_b.drop rwsem_a.end_read", 1);
  const Hammer waking(
      "repeat=20 task.nap rwsem_a.read mutex_a.take raw_a.take spin=1 spin=1 spin=1 spin=1 raw_a.drop "
      "mutex_a.drop rwsem_a.end_read spin=0 spin=0 spin=0 spin=0",
      1, true);
  Sampler not_held(millisecond_clock, waking.tid());
  Sampler is_held(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'001), waking.tid());
  Attachment attachment = filter.attach(not_held.fd());
  attachment.add(is_held.fd());
  not_held.enable();
  is_held.enable();
  await_samples(filter, 600);

  const auto by_state = [](Sampler& sampler) {
    std::map<int, int> counts;
    for (const auto& sample : sampler.take()) ++counts[state_at(sample.ip).value_or(-1)];
    return counts;
  };
  auto dropped = by_state(not_held), kept = by_state(is_held);
  EXPECT_GT(kept[1], 20);
  EXPECT_GT(dropped[0], 20);
  // Both copies of a hook can be skipped, but only if two tasks are preempted in them at once.
  EXPECT_EQ(kept[0], 0);
  EXPECT_EQ(dropped[1], 0);
}

TEST(UnderLoad, AttachingLeavesNoPhantomHold) {
  const std::string any_held =
      "lock_held(rwsem_a):R || lock_held(semaphore_a) || lock_held(srcu_a) || lock_held(rcu):W";
  std::optional<Judge> judge;
  std::atomic<bool> attached = false;
  guest_kernel();
  std::jthread worker([&] {
    while (!attached) {
      act("rwsem_a.read semaphore_a.take srcu_a.read rcu.wait srcu_a.end_read semaphore_a.drop "
          "rwsem_a.end_read srcu_a.wait");
    }
    // With another reader, the lock word cannot hide a phantom.
    Actor other;
    other.act("rwsem_a.read");
    EXPECT_THAT(judge->verdicts(any_held, "look=0"), testing::AnyOf("F", "?"));
    other.act("rwsem_a.end_read");
    EXPECT_EQ(judge->verdicts(any_held, "look=0"), "F");
  });
  EXPECT_NO_THROW(judge.emplace(std::vector{any_held}));
  attached = true;
}

std::size_t loaded_programs() {
  std::size_t count = 0;
  for (__u32 id = 0; bpf_prog_get_next_id(id, &id) == 0;) ++count;
  return count;
}

/// STRESS_ROUNDS in the environment makes the run longer. tools/guest fails on any kernel warning.
TEST(UnderLoad, AllFamiliesSurviveDetachingAndBeingKilled) {
  const char* requested = std::getenv("STRESS_ROUNDS");
  const std::uint64_t rounds = requested ? parse_unsigned(requested).value() : 2;
  const std::string everything = formatted(
      "lock_held(mutex) || lock_held(rt-mutex) || lock_held(rwsem) || lock_held(percpu-rwsem) || "
      "lock_held(semaphore) || lock_held(spinlock) || lock_held(rwlock) || lock_held(srcu) || lock_held(rcu) "
      "|| lock_held(mmap_lock@any) || lock_held(&dentry) || lock_blocking(any) || lock_waiting(any)");
  const Program program = compile(everything, guest_kernel());
  Process load({"nice", "-n", "19", "stress-ng", "--quiet", "--fork", "1", "--mmap", "1", "--mmap-bytes",
                "1M", "--dentry", "1", "--sock", "1"});

  for (std::uint64_t round = 0; round < rounds; ++round) {
    const bool is_killed = round % 2 == 1;
    Process user([&] {
      Filter filter(program);
      const perf_event_attr clock = software_event(PERF_COUNT_SW_CPU_CLOCK, 5'000'000);
      const Sampler first(clock, -1, 0), second(clock, -1, 1);
      Attachment attachment = filter.attach(first.fd());
      attachment.add(second.fd());
      first.enable();
      second.enable();
      if (!eventually([&] { return filter.counters().seen > 500 && filter.counters().kept > 20; })) return 1;
      if (is_killed) ::raise(SIGKILL);
      return 0;
    });
    const Outcome outcome = user.wait();
    EXPECT_EQ(outcome.status, is_killed ? 128 + SIGKILL : 0) << outcome;
  }
  load.signal(SIGTERM);
  load.wait();
  // What remains is the three through which guest_kernel() reads memory.
  EXPECT_TRUE(eventually([] { return loaded_programs() == 3; })) << loaded_programs();
}

}  // namespace
}  // namespace lockfilter::test
