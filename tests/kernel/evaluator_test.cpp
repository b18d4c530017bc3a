// Holds the evaluator, on the host and in the kernel, against the interpreter.
#include <gmock/gmock.h>
#include <linux/perf_event.h>
#include <rapidcheck.h>
#include <sys/prctl.h>

#include "base/text.hpp"
#include "bpf/abi/evaluate.h"
#include "filter/attach/engine.hpp"
#include "filter/compile/compiler.hpp"
#include "filter/compile/internals.hpp"
#include "grammar/parse.hpp"
#include "tests/kernel/interpreter.hpp"
// The skeleton uses the types of state.h.
#include <verdict.skel.h>

namespace lockfilter::test {
namespace {

// This task holds neither of the first two. The third is in a hole of the kernel's address space.
const std::map<std::string, Answer> real_locks{{"mmap_lock", false},
                                               {"current->signal->cred_guard_mutex", false},
                                               {"0xfffffdff00001000 as mutex", std::nullopt}};
const std::vector<grammar::Field> event_fields{{"ret", "", grammar::FieldType::signed_number}};
const std::vector<std::string> narrow_fields{"pid",     "tid",    "weight1", "weight2",
                                             "weight3", "mem_op", "mem_dtlb"};
const std::vector<std::uint64_t> wide_values{0, 1, 2, 3, INT64_MAX, 1ULL << 63, UINT64_MAX - 1, UINT64_MAX};

template <class Values>
auto pick(const Values& values) {
  return *rc::gen::elementOf(values);
}
int below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::string random_word(const std::vector<std::string>& pieces) {
  std::string word;
  for (int length = below(5); length > 0; --length) word += pick(pieces);
  return word;
}

std::string random_predicate() {
  const std::string op = pick(std::vector<std::string>{" == ", " != ", " < ", " <= ", " > ", " >= ", " & "});
  switch (below(7)) {
    case 0: return formatted("period{}{}", op, pick(wide_values));
    case 1: return formatted("ret{}{}", op, static_cast<std::int64_t>(pick(wide_values)));
    case 2:
      return formatted("comm ~ \"{}\"", random_word({"a", "b", "*", "*", "?", "[ab]", "[!a]", "[b-c]"}));
    case 3: return formatted("comm {} \"{}\"", below(2) == 0 ? "==" : "!=", random_word({"a", "b", "*"}));
    case 4: return formatted("lock_held({}):W{}", pick(real_locks).first, below(2) == 0 ? "" : " == 0");
    default: return formatted("{}{}{}", pick(narrow_fields), op, below(4));
  }
}

std::string random_filter(int predicates) {
  const int left = predicates > 1 ? 1 + below(predicates - 1) : 0;
  std::string text = left == 0 ? random_predicate() : random_filter(left);
  if (left > 0) text += (below(2) == 0 ? " && " : " || ") + random_filter(predicates - left);
  return below(3) == 0 ? text : formatted("{}{})", below(3) == 0 ? "!(" : "(", text);
}

/// Random values, laid out by perf's own structures rather than by our table.
std::pair<Facts, lf_sample> random_sample() {
  const auto small = [] { return static_cast<std::uint16_t>(below(4)); };
  const std::uint64_t pid = small(), tid = small(), period = pick(wide_values), ret = pick(wide_values);
  perf_sample_weight weight{};
  weight.var1_dw = small();
  weight.var2_w = small();
  weight.var3_w = small();
  perf_mem_data_src source{UINT64_MAX};
  source.mem_op = small();
  source.mem_dtlb = small();

  lf_sample sample{};
  Facts facts{.comm = random_word({"a", "b", "c", "*"}), .locks = real_locks};
  const auto set = [&](lf_word word, std::uint64_t value,
                       const std::map<std::string, std::uint64_t>& fields) {
    const bool known = below(8) > 0;
    sample.words[word] = value;
    sample.unknown_words |= known ? 0 : LF_BIT(word);
    for (const auto& [name, number] : fields)
      facts.fields[name] = known ? std::optional(number) : std::nullopt;
  };
  set(LF_PID_TID, pid << 32 | tid, {{"pid", pid}, {"tid", tid}});
  set(LF_PERIOD, period, {{"period", period}});
  set(LF_EVENT_WORD, ret, {{"ret", ret}});
  set(LF_WEIGHT, weight.full,
      {{"weight1", weight.var1_dw}, {"weight2", weight.var2_w}, {"weight3", weight.var3_w}});
  set(LF_DATA_SOURCE, source.val, {{"mem_op", +source.mem_op}, {"mem_dtlb", +source.mem_dtlb}});
  return {facts, sample};
}

int truth_of(Answer answer) { return !answer ? LF_UNKNOWN : *answer ? LF_TRUE : LF_FALSE; }

void check_property(int cases, const std::function<void()>& property) {
  const rc::detail::TestParams parameters{.seed = 20'26, .maxSuccess = cases, .disableShrinking = true};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

bool in_guest() { return std::getenv("GUEST_NAME") != nullptr; }

/// What answers for the steps, on the host.
std::function<int(__u32)> host_kernel;

int verdict_on_host(const Plan& plan, const Facts& facts, lf_sample sample) {
  host_kernel = [&](__u32 index) -> int {
    if (plan.program.steps[index].op == LF_COMPARE) return lf_compare(&plan.program.steps[index], &sample);
    if (const auto lock = plan.predicates.at(index).lock)
      return truth_of(facts.locks.at(plan.locks[*lock].name));
    const lf_glob& glob = plan.globs.at(plan.program.steps[index].glob);
    __u64 state = 1;
    for (const char byte : facts.comm) state = lf_glob_advance(&glob, state, byte);
    return truth_of((state & glob.done) != 0);
  };
  const __u64 zero = 0;
  return lf_evaluate(&plan.program, &sample, &zero,
                     [](lf_sample*, __u32 index) { return host_kernel(index); });
}

TEST(Evaluator, OnTheHostItAgreesWithTheInterpreter) {
  const Kernel kernel = Kernel::running();
  std::map<int, int> verdicts;
  check_property(in_guest() ? 20 : 1000, [&] {
    const std::string text = random_filter(1 + below(12));
    RC_LOG() << text;
    const Program program = compile(text, kernel, event_fields);
    RC_ASSERT(canonical(grammar::parse(program.text(), event_fields)) == program.text());
    const grammar::Node tree = grammar::parse(text, event_fields);
    for (int i = 0; i < 20; ++i) {
      auto [facts, sample] = random_sample();
      for (auto& lock : facts.locks) lock.second = pick(std::vector<Answer>{false, true, std::nullopt});
      const int verdict = verdict_on_host(*Internals::plan(program), facts, sample);
      RC_ASSERT(verdict == truth_of(interpret(tree, facts)));
      RC_ASSERT(verdict != LF_TRUE ||
                std::ranges::count(program.warnings(), "this filter is never true") == 0);
      ++verdicts[verdict];
    }
  });
  EXPECT_EQ(verdicts.size(), 3);
}

TEST(Evaluator, InTheKernelItAgreesWithTheInterpreter) {
  const Kernel kernel = Kernel::running();
  std::map<int, int> verdicts;
  int round = 0;
  check_property(in_guest() ? 4 : 40, [&] {
    const std::string text = random_filter(round++ == 0 ? 256 : 1 + below(20));
    RC_LOG() << text;
    const Engine engine(compile(text, kernel, event_fields));
    auto skeleton = open_skeleton<verdict_bpf>("the test");
    engine.prepare(skeleton->obj);
    load_skeleton(skeleton, "the test");
    const grammar::Node tree = grammar::parse(text, event_fields);
    for (int i = 0; i < 50; ++i) {
      const auto [facts, sample] = random_sample();
      skeleton->bss->given = sample;
      ::prctl(PR_SET_NAME, facts.comm.c_str());
      const int verdict = static_cast<int>(run_by_hand(skeleton->progs.lf_verdict_on_given).value());
      RC_ASSERT(verdict == truth_of(interpret(tree, facts)));
      ++verdicts[verdict];
    }
  });
  ::prctl(PR_SET_NAME, "kernel_test");
  EXPECT_EQ(verdicts.size(), 3);
}

TEST(Evaluator, TheLargestAndDeepestFilterLoads) {
  std::string text = "cpu == 0 && lock_held(rcu):R && context == task && mem_op == load";
  for (int i = 0; i < 63; ++i) {
    text = formatted("(period > {} && lock_held(mmap_lock):W || comm ~ \"a*{}\" && {} || tid == {})", i, i,
                     text, i);
  }
  const Program program = compile(text, Kernel::running());
  ASSERT_EQ(Internals::plan(program)->program.step_count, 256);
  EXPECT_NO_THROW(Filter{program});
}

}  // namespace
}  // namespace lockfilter::test
