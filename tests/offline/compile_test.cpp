// Evidence and compiling, for a kernel that is small enough to know by heart.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "bpf/abi/page_heads.h"
#include "bpf/abi/task_state.h"
#include "filter/compile/internals.hpp"
#include "kallsyms/catalog.hpp"
#include "kallsyms/classify.hpp"
#include "tests/offline/tiny_kernel.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/json.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Offline : public testing::Test {
 protected:
  Program compile(const std::string& filter) const { return lockfilter::compile(filter, kernel); }
  std::string refusal(const std::string& filter) const {
    return refusal_of([&] { compile(filter); });
  }
  Outcome command(Words words) const {
    words.insert(words.end(), {"--vmlinux", tiny.vmlinux, "--btf", tiny.btf});
    return run_lockfilter(words);
  }

  TinyKernel tiny;
  Kernel kernel = tiny.open();
};

TEST_F(Offline, ListsEveryLockAndNothingElse) {
  const auto [locks, warnings] = kernel.locks();
  std::vector<std::string> rows;
  for (const Lock& lock : locks) {
    rows.push_back(formatted("{}, {}, {}", lock.name, to_string(*lock.kind), lock.evidence));
    EXPECT_THAT(kallsyms::locks_at(Internals::machine(kernel)->kernel(), *lock.address),
                testing::Contains(testing::Field(&Lock::name, lock.name)));
    const Lock compiled = compile(formatted("lock_waiting({})", lock.name)).locks().at(0);
    EXPECT_EQ(compiled.address, lock.address) << lock.name;
    EXPECT_EQ(compiled.kind, lock.kind) << lock.name;
  }
  EXPECT_THAT(rows, ElementsAre("always_irq, spinlock, call-site", "before_a_check, mutex, call-site",
                                "chosen_a, mutex, call-site", "chosen_b, mutex, call-site",
                                "container+8, mutex, call-site", "disputed as mutex, mutex, call-site",
                                "disputed as rwsem, rwsem, call-site", "kept_in_register, mutex, call-site",
                                "lock.0, mutex, call-site", "misleading_mutex, rwsem, call-site",
                                "plain, mutex, call-site", "renamed.llvm.123, mutex, call-site",
                                "sometimes_irq, spinlock, call-site", "tail_called, mutex, call-site",
                                "untaken_mutex, mutex, name", "vmlinux:mutex, mutex, call-site",
                                "wrapper+0, mutex, call-site"));
  EXPECT_THAT(warnings, ElementsAre(Says("disputed conflicts", "mutex", "rwsem")));
  EXPECT_EQ(kernel.locks("chosen_*").locks.size(), 2);
}

TEST_F(Offline, ALockThatLtoRenamedGoesByEitherName) {
  EXPECT_EQ(compile("lock_held(renamed)").locks().at(0).address,
            compile("lock_held(renamed.llvm.123)").locks().at(0).address);
  EXPECT_EQ(kernel.locks("renamed").locks.size(), 1);
}

TEST(Symbols, ALockIsNotNamedAfterAnEmptyVariableAtItsAddress) {
  const auto symbols = kallsyms::SymbolTable::parse(
      "ffffffff82000000 b busylock_key.1\nffffffff82000000 b tstamp_lock\nffffffff82000000 b nothing\n"
      "ffffffff82000020 b next\n",
      "");
  EXPECT_EQ(symbols.containing(0xffffffff82000000)->name, "tstamp_lock");
}

TEST_F(Offline, QuotesAndStarsThatWouldKeepNothingAreWarnedOf) {
  EXPECT_THAT(compile("comm == “busy”").warnings(), ElementsAre(Says("typographic quotes", "“busy”")));
  EXPECT_THAT(compile(R"(comm == "bus*")").warnings(), ElementsAre(Says(R"(comm ~ "bus*")")));
  EXPECT_THAT(compile(R"(comm ~ "bus*" || comm == "busy")").warnings(), IsEmpty());
}

TEST(KernelWords, AWaiterThatProxyExecutionKeepsQueuedIsAsleep) {
  constexpr unsigned running = 0, uninterruptible = 2;
  constexpr std::uint64_t mutex = 0xffffffff82000000;
  EXPECT_TRUE(lf_could_run(running, 1, 0, mutex));
  EXPECT_TRUE(lf_could_run(uninterruptible, 1, 0, 0));
  EXPECT_FALSE(lf_could_run(uninterruptible, 1, 0, mutex));
  EXPECT_FALSE(lf_could_run(uninterruptible, 1, 1, 0));
  EXPECT_FALSE(lf_could_run(uninterruptible, 0, 0, 0));
}

TEST(KernelWords, ATailPageLeadsToItsHeadByAPointerOrAMask) {
  constexpr std::uint64_t head = 0xffffea0000123400, tail = head + 3 * 64;
  EXPECT_EQ(lf_head_page(tail, head + 1), head);
  EXPECT_EQ(lf_head_page(tail, ~std::uint64_t{8 * 64 - 1} | 1), head);
  EXPECT_EQ(lf_head_page(head, 0xdead000000000100), head);
}

TEST_F(Offline, WeakOrConflictingEvidenceIsReported) {
  EXPECT_EQ(compile("lock_held(chosen_b)").locks().at(0).evidence, "btf");
  EXPECT_THAT(compile("lock_held(untaken_mutex)").warnings(),
              ElementsAre(Says("only because it ends in _mutex")));
  EXPECT_THAT(compile("lock_held(wrapper)").warnings(), ElementsAre(Says("wrapper+0")));
  EXPECT_THAT(refusal("lock_held(disputed)"),
              Says("conflicts", "calls mutex_lock", "calls down_read", "as mutex"));
  EXPECT_THAT(refusal("lock_held(many_mutex)"), Says("not known to be a lock"));
  EXPECT_THAT(refusal("lock_held(bystander)"), Says("not known to be a lock"));
  EXPECT_THAT(refusal("lock_held(plain as rwsem)"), Says("uses plain as a mutex"));
  EXPECT_THAT(refusal("lock_held(container+400)"), Says("at most 40 bytes"));
  EXPECT_THAT(refusal("lock_held(container+9 as mutex)"), Says("not aligned"));
}

TEST_F(Offline, CallSitesTellWhetherInterruptsAreOff) {
  const auto resolve = [&](const char* name) {
    std::vector<std::string> warnings;
    const auto lock =
        kallsyms::resolve_static_lock({.name = name}, Internals::machine(kernel)->kernel(), warnings);
    return std::pair(lock.interrupts_ever_off != 0, lock.interrupts_always_off != 0);
  };
  EXPECT_EQ(resolve("always_irq"), std::pair(true, true));
  EXPECT_EQ(resolve("sometimes_irq"), std::pair(true, false));
  EXPECT_EQ(resolve("plain"), std::pair(false, false));
}

TEST_F(Offline, PathsAreTypedByBtf) {
  EXPECT_THAT(compile("lock_held(mmap_lock):W").dump(), Says("*(task + 8) + 16"));
  EXPECT_THAT(compile("lock_held(current->locks[1])").dump(), Says("task + 96"));
  EXPECT_THAT(refusal("lock_held(current->locks[2])"), Says("no locks[2]", "struct mutex[2]"));
  EXPECT_THAT(refusal("lock_held(current->mm->mmap_lok)"),
              Says("struct mm_struct has no member", "did you mean mmap_lock"));
  EXPECT_THAT(refusal("lock_held(current->mm.mmap_lock)"), Says("write mm->"));
  EXPECT_THAT(refusal("lock_held(current->mm)"), Says("not a lock", "its locks are mmap_lock"));
  EXPECT_THAT(refusal("lock_held(current->locks[0] as rwsem)"), Says("is a struct mutex"));
  EXPECT_THAT(refusal("lock_held(mmap_lock@1)"), Says("only be found on the running kernel"));
}

TEST_F(Offline, AContradictionIsNeverTrue) {
  for (const char* filter :
       {"lock_held(plain) && !lock_held(plain)", "cpu == 0, cpu == 1", "period < 5 && period >= 5"}) {
    EXPECT_THAT(compile(filter).warnings(), ElementsAre(Says("never true"))) << filter;
  }
  EXPECT_THAT(compile("cpu == 0 && pid == 1 || cpu == 1 && !(cpu == 1)").warnings(), IsEmpty());
}

TEST_F(Offline, EachOperatorOfHeldForIsOneRangeOfLengths) {
  for (const auto& [op, verdicts] :
       {std::pair("<", "TTFFF"), std::pair("<=", "TTTFF"), std::pair("==", "FFTFF"), std::pair("!=", "TTFTT"),
        std::pair(">=", "FFTTT"), std::pair(">", "FFFTT")}) {
    const Program program = compile(formatted("held_for(misleading_mutex):R {} 2us", op));
    const lf_step& step = Internals::plan(program)->program.steps[0];
    std::string found;
    for (const std::uint64_t length : {0UL, 1999UL, 2000UL, 2001UL, UINT64_MAX})
      found += length - step.low <= step.span ? 'T' : 'F';
    EXPECT_EQ(found, verdicts) << op;
    EXPECT_EQ(step.next[LF_STRICT][LF_FALSE], LF_REJECT) << "a lock that is not held, with " << op;
  }
}

TEST_F(Offline, OnlyAFilterThatAsksForALengthPaysForOne) {
  EXPECT_THAT(command({"compile", "held_for(misleading_mutex):R > 1ms"}).out,
              Says("hooks, clock", "each rwsem reader, more for each hold of it"));
  EXPECT_EQ(Internals::plan(compile("lock_held(plain) || lock_held(rwsem):R"))->watches.timed, 0U);
}

TEST_F(Offline, AnInlinedReleaseIsExit4) {
  const Outcome outcome = command({"compile", "cpu == 0 || lock_held(always_irq)"});
  EXPECT_EQ(outcome.status, 4);
  EXPECT_EQ(outcome.err,
            "lockfilter: error: lock_held(always_irq) needs function hooks on each spinlock, but this kernel "
            "has inlined "
            "_raw_spin_unlock\n"
            "  cpu == 0 || lock_held(always_irq)\n"
            "                        ^~~~~~~~~~\n"
            "hint: lock_waiting(always_irq) needs none\n");
}

TEST_F(Offline, JsonHasThePromisedKeys) {
  const auto compiled = parse_json(
      command({"compile", "lock_held(wrapper) && lock_held(mmap_lock):W", "--format", "json"}).out);
  EXPECT_EQ(compiled["version"], 1);
  EXPECT_EQ(compiled["warnings"].size(), 1);
  EXPECT_EQ(compiled["locks"][0]["name"], "wrapper");
  EXPECT_EQ(compiled["locks"][0]["kind"], "mutex");
  EXPECT_EQ(compiled["locks"][0]["evidence"], "call-site");
  EXPECT_TRUE(compiled["locks"][1]["address"].is_null());
  const auto listed = parse_json(command({"locks", "wrapper", "--format", "json"}).out);
  EXPECT_EQ(listed["locks"][0]["address"], compiled["locks"][0]["address"]);
}

TEST(Commands, BadUsageIsExit2AndTextStaysText) {
  EXPECT_EQ(run_lockfilter({"compile", "--parse-only", "lock_held_write(x),cpu==1"}).out,
            "lock_held(x):W && cpu == 1\n");
  const std::vector<std::pair<Words, std::string>> cases{
      {{"complie"}, "did you mean compile"},
      {{"compile"}, "EXPR is required"},
      {{"compile", "cpu == 0", "--format", "jsno"}, "did you mean json"},
      {{"compile", "cpu == \033[2J"}, "cpu == \\x1b[2J"},
      {{"attach", "cpu == 0", "--perf-pid", "perf"}, "'perf' is not a number"},
      {{"attach", "cpu == 0", "--perf-pid", "2147483647"}, "no process"},
      {{"attach", "cpu == 0", "--perf-pid", "1", "--duration", "5"}, "not a duration"},
      {{"run", "cpu == 0"}, "no command"},
  };
  for (const auto& [words, cause] : cases) {
    const Outcome outcome = run_lockfilter(words);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, Says(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(Commands, RefusedHooksAreExit4WithWhatWouldWork) {
  const Outcome outcome = run({"env", "LOCKFILTER_WITHOUT=hooks", lockfilter_path, "compile",
                               "lock_held(current->signal->exec_update_lock)"});
  EXPECT_EQ(outcome.status, 4);
  EXPECT_THAT(outcome.err, Says("exec_update_lock", "function hooks",
                                "lock_held(current->signal->exec_update_lock):W needs none"));

  const auto report =
      parse_json(run({"env", "LOCKFILTER_WITHOUT=hooks", lockfilter_path, "doctor", "--format", "json"}).out);
  std::map<std::string, nlohmann::json> checks;
  for (const auto& check : report["checks"]) checks[check["name"]] = check;
  EXPECT_EQ(checks["filters"]["ok"], true);
  EXPECT_EQ(checks["function hooks"]["ok"], false);
  EXPECT_NE(checks["function hooks"]["hint"], "");
}

}  // namespace
}  // namespace lockfilter::test
