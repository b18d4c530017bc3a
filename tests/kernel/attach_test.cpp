// What attaching does to an event, through the library.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstring>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/lockfilter.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sampler.hpp"

namespace lockfilter::test {
namespace {

void fault_pages() {
  constexpr std::size_t bytes = 20 << 12;
  void* memory = ::mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(memory, 1, bytes);
  ::munmap(memory, bytes);
}

perf_event_attr faults(bool inherit = false) {
  perf_event_attr attr = software_event(PERF_COUNT_SW_PAGE_FAULTS, 1);
  attr.inherit = inherit;
  return attr;
}

Filter& keeps_nothing() {
  static Filter filter(compile("comm == nobody", Kernel::running()));
  return filter;
}

std::string refusal_to_attach(int fd, AttachOptions options = {}) {
  return refusal_of([&] { return keeps_nothing().attach(fd, options); });
}

TEST(Attach, DetachingRestoresTheEventAndLeavesItOpen) {
  Sampler sampler(faults());
  for (int round = 0; round < 2; ++round) {
    EXPECT_GE(sampler.during(fault_pages).size(), 20);
    const Attachment attachment = keeps_nothing().attach(sampler.fd());
    EXPECT_EQ(sampler.during(fault_pages).size(), 0);
  }
}

TEST(Attach, OtherEventsAndOtherFiltersAreUnaffected) {
  Sampler dropped(faults()), kept(faults()), unfiltered(faults());
  const Attachment first = keeps_nothing().attach(dropped.fd());
  // The attachment outlives its filter.
  const Attachment second = Filter(compile("comm != nobody", Kernel::running())).attach(kept.fd());
  for (const Sampler* sampler : {&dropped, &kept, &unfiltered}) sampler->enable();
  fault_pages();
  EXPECT_EQ(dropped.take().size(), 0);
  EXPECT_GE(kept.take().size(), 20);
  EXPECT_GE(unfiltered.take().size(), 20);
}

TEST(Attach, WhatCannotBeFilteredIsRefused) {
  EXPECT_THAT(refusal_to_attach(open_for_reading("/dev/null").get()), Says("exit 2", "not a perf event"));
  EXPECT_THAT(refusal_to_attach(-1), Says("not a perf event"));
  EXPECT_THAT(refusal_to_attach(open_event(software_event(PERF_COUNT_SW_DUMMY, 1)).get()),
              Says("takes no samples"));
  EXPECT_THAT(refusal_to_attach(open_event(software_event(PERF_COUNT_SW_CPU_CLOCK, 0)).get()),
              Says("takes no samples"));

  Sampler sampler(faults());
  const Attachment first = keeps_nothing().attach(sampler.fd());
  EXPECT_THAT(refusal_to_attach(sampler.fd()), Says("already has a BPF program"));
  EXPECT_EQ(sampler.during(fault_pages).size(), 0);

  const Program foreign = compile("cpu == 0", Kernel::from_files({.btf = "/sys/kernel/btf/vmlinux"}));
  EXPECT_THAT(refusal_of([&] { Filter{foreign}; }), Says("another kernel"));
}

/// An event that a child has inherited, and faults on for ever.
class Inherited {
 public:
  Inherited() : sampler(faults(true), 0, 0) {}

  void fork() {
    sampler.enable();
    child_.emplace([] {
      const cpu_set_t first_cpu{{1}};
      ::sched_setaffinity(0, sizeof first_cpu, &first_cpu);
      for (;; ::usleep(1000)) fault_pages();
      return 0;
    });
  }

  bool child_has_samples() {
    const auto samples = sampler.take();
    return std::ranges::count(samples, child_->pid(), &Sampler::Sample::pid) > 0;
  }

  Sampler sampler;

 private:
  std::optional<Process> child_;
};

TEST(Attach, CopiesFromBeforeAreRefusedUnlessAllowed) {
  Inherited event;
  event.fork();
  EXPECT_THAT(refusal_to_attach(event.sampler.fd()),
              Says("1 inherited copy", "lockfilter run", "perf record -a", "--allow-unfiltered"));
  EXPECT_EQ(refusal_to_attach(event.sampler.fd(), {.allow_unfiltered = true}), "no refusal");
  EXPECT_THAT(keeps_nothing().warnings(), testing::Contains(Says("unfiltered samples")));
}

TEST(Attach, CopiesFromAfterAreFilteredUntilItEnds) {
  Inherited event;
  {
    const Attachment attachment = keeps_nothing().attach(event.sampler.fd());
    const std::uint64_t seen = keeps_nothing().counters().seen;
    event.fork();
    ASSERT_TRUE(eventually([&] { return keeps_nothing().counters().seen > seen + 500; }));
    EXPECT_FALSE(event.child_has_samples());
  }
  EXPECT_TRUE(eventually([&] { return event.child_has_samples(); }));
}

TEST(Attach, CopiesRecordAgainOnceLockfilterIsKilled) {
  // It starts first and waits, so that it has no copy of its own.
  Process lockfilter(
      {"sh", "-c", R"(kill -STOP $$; exec "$0" attach 'comm == nobody' --perf-pid $PPID)", lockfilter_path});
  ASSERT_TRUE(eventually([&] {
    return read_file(formatted("/proc/{}/stat", lockfilter.pid())).find(") T") != std::string::npos;
  }));
  Inherited event;
  lockfilter.signal(SIGCONT);
  ASSERT_TRUE(eventually([&] { return lockfilter.err().find("filtering 1 event") != std::string::npos; }))
      << lockfilter.err();
  event.fork();
  EXPECT_FALSE(eventually([&] { return event.child_has_samples(); }, std::chrono::seconds{1}));
  lockfilter.signal(SIGKILL);
  EXPECT_TRUE(eventually([&] { return event.child_has_samples(); }));
}

TEST(Attach, APartialAttachIsUndone) {
  Sampler free(faults()), taken(faults());
  const Fd dummy = open_event(software_event(PERF_COUNT_SW_DUMMY, 1));
  const Attachment attachment = keeps_nothing().attach(taken.fd());
  const Outcome outcome =
      run_lockfilter({"attach", "comm == nobody", "--perf-pid", std::to_string(::getpid())});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, Says("already has a BPF program"));
  EXPECT_GE(free.during(fault_pages).size(), 20);
}

TEST(Attach, AProfilerWhoseBpfWritesSamplesOfItsOwnIsRefusedWhole) {
  Sampler sampler(faults());
  const Fd off_cpu = open_event(software_event(PERF_COUNT_SW_BPF_OUTPUT, 1));
  const Outcome outcome =
      run_lockfilter({"attach", "comm == nobody", "--perf-pid", std::to_string(::getpid())});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, Says("--off-cpu", "lockfilter record"));
  EXPECT_GE(sampler.during(fault_pages).size(), 20);
}

TEST(Attach, DummyAndCountingEventsAloneAreAnError) {
  const Fd dummy = open_event(software_event(PERF_COUNT_SW_DUMMY, 1));
  const Fd counting = open_event(software_event(PERF_COUNT_SW_CPU_CLOCK, 0));
  const Outcome outcome = run_lockfilter({"attach", "cpu == 0", "--perf-pid", std::to_string(::getpid())});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, Says("only counting and dummy events"));
}

}  // namespace
}  // namespace lockfilter::test
