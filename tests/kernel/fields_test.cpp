// Fields and owner reads on real samples, through the library.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <atomic>
#include <cstring>
#include <ctime>

#include "base/file.hpp"
#include "base/text.hpp"
#include "filter/attach/live_machine.hpp"
#include "filter/compile/internals.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sampler.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

const std::size_t page = ::getpagesize();

const Kernel& kernel() {
  static const Kernel running = Kernel::running();
  return running;
}

const kallsyms::KernelView& view() { return Internals::machine(kernel())->kernel(); }
bool prepares_samples() { return view().types().member("perf_sample_data", "dyn_size").has_value(); }

std::string function_at(std::uint64_t ip) {
  const kallsyms::Symbol* symbol = view().symbols().containing(ip);
  return symbol ? std::string(symbol->name) : "";
}

std::string own_cgroup() {
  const std::string cgroups = read_file("/proc/self/cgroup");
  return std::string(split(cgroups, '\n').back().substr(3));
}

/// Makes one page fault for each of `facts`, at an address that selects that one. Returns those not kept.
std::vector<std::string> false_facts(Sampler& faults, const std::vector<std::string>& facts) {
  auto* pages = static_cast<char*>(
      ::mmap(nullptr, facts.size() * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::vector<std::string> choices, dropped;
  for (std::size_t i = 0; i < facts.size(); ++i) {
    choices.push_back(
        formatted("addr == {} && ({})", reinterpret_cast<std::uintptr_t>(pages + i * page), facts[i]));
  }
  Filter filter(compile(join(choices, " || "), kernel()));
  const Attachment attachment = filter.attach(faults.fd());
  for (std::size_t i = 0; i < facts.size(); ++i) {
    if (faults.during([&] { pages[i * page] = 1; }).empty()) dropped.push_back(facts[i]);
  }
  ::munmap(pages, facts.size() * page);
  EXPECT_EQ(filter.counters().undecided, 0);
  return dropped;
}

perf_event_attr page_faults(std::uint64_t sample_type) {
  perf_event_attr attr = software_event(PERF_COUNT_SW_PAGE_FAULTS, 1);
  attr.sample_type = sample_type | PERF_SAMPLE_ADDR;
  return attr;
}

TEST(Fields, EachHasItsTrueValue) {
  Process child([] {
    cpu_set_t cpus{};
    CPU_SET(::sched_getcpu(), &cpus);
    ::sched_setaffinity(0, sizeof cpus, &cpus);
    ::prctl(PR_SET_NAME, "a \"name\"");
    if (::setresgid(77, 0, 0) != 0 || ::setresuid(66, 0, 0) != 0) return 2;

    perf_event_attr attr = page_faults(PERF_SAMPLE_TIME | PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC |
                                       PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR |
                                       PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_DATA_PAGE_SIZE);
    attr.use_clockid = 1;
    attr.clockid = CLOCK_MONOTONIC;
    Sampler faults(attr);
    std::uint64_t id = 0;
    ::ioctl(faults.fd(), PERF_EVENT_IOC_ID, &id);
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);

    std::vector<std::string> truths{formatted("pid == {}", ::getpid()),
                                    formatted("tid == {}", ::gettid()),
                                    formatted("cpu == {}", ::sched_getcpu()),
                                    formatted("id == {}", id),
                                    formatted("time >= {}s && time < {}s", now.tv_sec, now.tv_sec + 600),
                                    formatted("cgroup == \"{}\"", own_cgroup()),
                                    "uid == 66",
                                    "gid == 77",
                                    "period == 1",
                                    "ip > 0 && ip < 0x800000000000",
                                    R"(comm == "a \"name\"")",
                                    R"(comm ~ "? *[m-n]e*")",
                                    "context == task",
                                    "weight == 0 && weight2 == 0 && txn == 0",
                                    "mem_op == na && mem_snoop == na && mem_lock == na && mem_dtlb == na",
                                    "!lock_held(rcu):R",
                                    "!lock_held(rcu-trace)"};
    if (prepares_samples()) truths.emplace_back("code_pgsz >= 4KiB && data_pgsz == 0 && phys_addr == 0");
    std::vector<std::string> facts = truths, lies;
    for (const std::string& truth : truths) facts.push_back(lies.emplace_back(formatted("!({})", truth)));
    EXPECT_EQ(false_facts(faults, facts), lies);
    return testing::Test::HasFailure() ? 1 : 0;
  });
  const Outcome outcome = child.wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Fields, InAPidNamespaceTheNumbersAreTheCallers) {
  Process outer([] {
    if (::unshare(CLONE_NEWPID) != 0) return 2;
    Process inner([] {
      Sampler faults(page_faults(0));
      EXPECT_THAT(false_facts(faults, {"pid == 1 && tid == 1", "pid != 1"}), ElementsAre("pid != 1"));
      // /proc is still the outer namespace's, where 1 is another process.
      const auto& machine = LiveMachine::from(*Internals::machine(kernel()));
      EXPECT_EQ(machine.mm_of(1), machine.read(machine.memory().current_task(), "task_struct", "mm"));
      return testing::Test::HasFailure() ? 1 : 0;
    });
    const Outcome outcome = inner.wait();
    std::cout << outcome;
    return outcome.status;
  });
  const Outcome outcome = outer.wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Fields, OneThatTheEventOrKernelLacksIsRefused) {
  Filter filter(compile("mem_op == load || code_pgsz > 0 || time > 0", kernel()));
  const auto refusal_with = [&](std::uint64_t sample_type) {
    const Fd event = open_event(page_faults(sample_type));
    return refusal_of([&] { return filter.attach(event.get()); });
  };
  EXPECT_THAT(refusal_with(0), Says("exit 2", "does not sample mem_op", "add -d to perf record"));
  EXPECT_THAT(refusal_with(PERF_SAMPLE_DATA_SRC), Says("code_pgsz", "--code-page-size"));
  EXPECT_THAT(
      refusal_with(PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_TIME),
      prepares_samples() ? Says("no", "refusal") : Says("exit 4: this kernel fills in code_pgsz", "6.3"));
  EXPECT_THAT(refusal_of([] { compile("cgroup == /missing", kernel()); }),
              Says("exit 2", "no cgroup /missing"));
}

TEST(Fields, WhatAClockCannotSeeIsAnErrorOnlyIfItDecides) {
  const Fd clock = open_event(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000));
  EXPECT_THAT(refusal_of([&] {
                return Filter(compile("context == hardirq && cpu == 0", kernel())).attach(clock.get());
              }),
              Says("exit 2", "cannot see context == hardirq", "PMU event"));
  Filter filter(compile("context == hardirq || cpu == 0", kernel()));
  const Attachment attachment = filter.attach(clock.get());
  EXPECT_THAT(filter.warnings(), ElementsAre(Says("cannot see context == hardirq")));
}

/// Counts by function the samples that a filter keeps while this thread changes and reads its mappings.
class MemoryWork {
 public:
  explicit MemoryWork(const std::string& filter) : filter_(compile(filter, kernel())) {
    Sampler clock(software_event(PERF_COUNT_SW_CPU_CLOCK, 500'000));
    const Attachment attachment = filter_.attach(clock.fd());
    constexpr std::size_t bytes = 8 << 20;
    void* memory = ::mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ::madvise(memory, bytes, MADV_NOHUGEPAGE);
    std::memset(memory, 1, bytes);
    const auto work = [&] {
      for (int i = 0; i < 8; ++i) ::mprotect(memory, bytes, i % 2 == 0 ? PROT_READ : PROT_WRITE);
      for (int i = 0; i < 2; ++i) read_file("/proc/self/smaps_rollup");
      for (std::atomic<int> i = 0; i < 5'000;) ++i;
    };
    while (filter_.counters().seen < 1000) {
      for (const auto& sample : clock.during(work)) tally(sample.ip);
    }
    ::munmap(memory, bytes);
    EXPECT_EQ(filter_.counters().undecided, 0);
  }

  /// Which of writing, reading and user mode have samples.
  std::string kept() const {
    return formatted("{}{}{}", writing_ > 0 ? "W" : "", reading_ > 0 ? "R" : "",
                     in_user_mode_ > 0 ? "U" : "");
  }

 private:
  void tally(std::uint64_t ip) {
    const std::string function = function_at(ip);
    writing_ += function.starts_with("change_p");
    reading_ += function == "smaps_pte_range" || function == "smaps_account";
    in_user_mode_ += !lf_is_kernel_address(ip);
  }

  Filter filter_;
  int writing_ = 0, reading_ = 0, in_user_mode_ = 0;
};

TEST(MmapLock, KeptSamplesHeldItAndDroppedOnesDidNot) {
  EXPECT_EQ(MemoryWork("lock_held(mmap_lock):W").kept(), "W");
  EXPECT_EQ(MemoryWork("!lock_held(mmap_lock):W").kept(), "RU");
  EXPECT_EQ(MemoryWork(formatted("lock_held(mmap_lock@{}):R", ::getpid())).kept(), "R");
  EXPECT_EQ(MemoryWork("!lock_held(mmap_lock)").kept(), "U");
}

TEST(Clock, ItsOwnInterruptIsNeitherAContextNorAnRcuReader) {
  EXPECT_EQ(MemoryWork("context == task").kept(), "WRU");
  // Page tables are walked in a read section on newer kernels, but user code never runs in one.
  EXPECT_THAT(MemoryWork("lock_held(rcu):R").kept(), testing::Not(testing::HasSubstr("U")));
}

TEST(Example, ReadsOnlyTheSamplesThatItsFilterKept) {
  const Outcome outcome = run({LOCKFILTER_BINARY_DIR "/examples/own_event"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const auto addresses = split(outcome.out, '\n');
  EXPECT_THAT(outcome.err, testing::StartsWith(formatted("kept {} of ", addresses.size())));
  std::size_t changing_pages = 0;
  for (const std::string_view address : addresses) {
    const std::uint64_t ip = parse_unsigned(address, 16).value();
    EXPECT_TRUE(lf_is_kernel_address(ip)) << ip;
    changing_pages += function_at(ip).starts_with("change_p");
  }
  EXPECT_GT(changing_pages, 0);
}

}  // namespace
}  // namespace lockfilter::test
