// Turns a syntax tree into a table of forward jumps.
#include "filter/compile/compiler.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "filter/compile/analysis.hpp"
#include "filter/compile/glob.hpp"
#include "filter/compile/internals.hpp"
#include "filter/compile/mechanism.hpp"
#include "filter/compile/requirements.hpp"
#include "grammar/parse.hpp"

namespace lockfilter {
namespace {

using grammar::Comparison;
using grammar::Connective;
using grammar::FieldType;
using grammar::Node;
using grammar::Operator;

std::size_t count_predicates(const Node& node) {
  std::size_t count = node.children.empty() ? 1 : 0;
  for (const Node& child : node.children) count += count_predicates(child);
  return count;
}

/// Makes every operator a test for one range, which may wrap around. Returns whether to negate it.
bool set_range(lf_step& step, const grammar::Field& field, Operator op, std::uint64_t number) {
  step.mask = UINT64_MAX >> (64 - field.width) << field.shift;
  const std::uint64_t value = number << field.shift;
  const std::uint64_t lowest = field.type == FieldType::signed_number ? std::uint64_t{1} << 63 : 0;
  const auto between = [&step](std::uint64_t low, std::uint64_t high) {
    step.low = low;
    step.span = high - low;
  };
  if (op == Operator::has_bits) {
    step.mask &= value;
    between(1, UINT64_MAX);
  } else if (op == Operator::at_most || op == Operator::greater) {
    between(lowest, value);
  } else if (op == Operator::at_least || op == Operator::less) {
    between(value, lowest - 1);
  } else {
    between(value, value);
  }
  return op == Operator::unequal || op == Operator::greater || op == Operator::less;
}

/// A lock that is not held has no length at all, so here the opposite of a range is a range, not a negation.
void set_length(lf_step& step, const grammar::Length& length) {
  if (!set_range(step, {}, length.op, length.nanoseconds)) return;
  step.low += step.span + 1;
  step.span = ~step.span - 1;
}

class Compiler {
 public:
  explicit Compiler(Plan& plan) : plan_(plan) {}

  /// Emits `node`, or its negation, so that it jumps to `on_true` or `on_false`.
  void emit(const Node& node, bool negated, std::uint16_t on_true, std::uint16_t on_false) {
    const auto* connective = std::get_if<Connective>(&node.content);
    if (!connective) return emit_predicate(node, negated, on_true, on_false);
    if (*connective == Connective::negation) return emit(node.children.front(), !negated, on_true, on_false);

    const bool needs_all = (*connective == Connective::all) != negated;
    for (const Node& child : node.children) {
      const bool is_last = &child == &node.children.back();
      const std::uint16_t next = plan_.program.step_count + count_predicates(child);
      emit(child, negated, needs_all && !is_last ? next : on_true, needs_all || is_last ? on_false : next);
    }
  }

 private:
  void emit_predicate(const Node& node, bool negated, std::uint16_t on_true, std::uint16_t on_false) {
    const std::size_t index = plan_.program.step_count++;
    lf_step& step = plan_.program.steps[index];
    plan_.predicates.push_back({canonical(node), node.span});
    const auto* test = std::get_if<grammar::LockTest>(&node.content);
    try {
      if (test) {
        step.op = LF_TEST_LOCK;
        set_length(step, test->length.value_or(grammar::Length{Operator::at_least, 0}));
        plan_lock_test(*test, negated, plan_);
      } else {
        negated ^= plan_comparison(std::get<Comparison>(node.content), step);
      }
    } catch (const Error& error) {
      const Span span = test ? test->lock.span : std::get<Comparison>(node.content).value_span;
      throw Error(error.kind(), error.what(), error.hint(), error.span().value_or(span));
    }
    plan_.program.ops |= LF_BIT(step.op);
    step.negated = negated;
    for (auto& next : step.next) {
      next[negated ? LF_FALSE : LF_TRUE] = on_true;
      next[negated ? LF_TRUE : LF_FALSE] = on_false;
    }
    step.next[LF_STRICT][LF_UNKNOWN] = on_false;
    step.next[LF_LENIENT][LF_UNKNOWN] = on_true;
  }

  /// Returns whether the step tests the opposite of the comparison.
  bool plan_comparison(const Comparison& comparison, lf_step& step) {
    const grammar::Field& field = comparison.field;
    Predicate& predicate = plan_.predicates.back();
    predicate.field = field;
    step.word = field.word == LF_EVENT_WORD ? event_word(field.name) : field.word;
    plan_.program.words |= LF_BIT(step.word);
    prepare_machine_for(field);

    if (field.type == FieldType::text) {
      warn_of_slips(comparison);
      step.op = LF_MATCH_TEXT;
      step.glob = plan_.globs.size();
      plan_.globs.push_back(comparison.op == Operator::matches ? compile_glob(comparison.text)
                                                               : compile_exact_text(comparison.text));
      return comparison.op == Operator::unequal;
    }
    if (field.word == LF_CONTEXT && comparison.number == LF_IN_HARDIRQ) predicate.value_to_a_clock = false;
    const bool is_cgroup = field.type == FieldType::cgroup;
    return set_range(step, field, comparison.op,
                     is_cgroup ? plan_.machine->cgroup_id(comparison.text) : comparison.number);
  }

  /// Any bytes can be a name, so these are no errors.
  void warn_of_slips(const Comparison& comparison) {
    const std::string& text = comparison.text;
    for (const std::string_view quote : {"“", "”", "„", "‘", "’", "«"}) {
      if (text.starts_with(quote))
        plan_.warn(formatted("the typographic quotes in {} count as part of the text; quote with \"", text));
    }
    if (comparison.op != Operator::matches && text.find_first_of("*?") != std::string::npos) {
      plan_.warn(formatted("* and ? in \"{}\" stand for themselves; for a pattern, write {} ~ \"{}\"", text,
                           comparison.field.name, text));
    }
  }

  lf_word event_word(const std::string& name) {
    auto& names = plan_.event_fields;
    add_once(names, name);
    if (names.size() > LF_EVENT_WORDS) {
      throw usage_error(formatted("more than {} of the tracepoint's fields", int{LF_EVENT_WORDS}),
                        "use fewer");
    }
    if (std::ranges::count(grammar::built_in_fields(), name, &grammar::Field::name) > 0) {
      plan_.warn(formatted("{} means the tracepoint's own field, not the sampled task's", name));
    }
    return static_cast<lf_word>(LF_EVENT_WORD + (std::ranges::find(names, name) - names.begin()));
  }

  void prepare_machine_for(const grammar::Field& field) {
    if (field.word == LF_CONTEXT) {
      locate_preempt_count(plan_);
      plan_.program.needs_event_type = 1;
    } else if (field.word == LF_PID_TID) {
      plan_.facts.pid_namespace = plan_.machine->pid_namespace();
    }
  }

  Plan& plan_;
};

}  // namespace

Program compile(std::string_view filter, const Kernel& kernel,
                const std::vector<grammar::Field>& event_fields, RecorderNeeds needs) {
  static_assert(grammar::max_predicates == LF_MAX_STEPS);
  const Node tree = grammar::parse(filter, event_fields);
  auto plan = std::make_shared<Plan>();
  plan->machine = Internals::machine(kernel);
  plan->needs = needs;
  plan->text = canonical(tree);
  Compiler(*plan).emit(tree, false, LF_ACCEPT, LF_REJECT);
  finish_machine(*plan);
  if (needs.holds && std::ranges::none_of(plan->program.locks, &lf_lock::is_recorded)) {
    throw usage_error("the filter names no lock whose holds could be recorded",
                      "use lock_held, lock_blocking or held_for, without !");
  }

  if (!can_reach(*plan, LF_ACCEPT, Observer::ideal)) plan->warn("this filter is never true");
  for (std::string& warning : plan->machine->warnings()) plan->warn(std::move(warning));
  return Internals::program(std::move(plan));
}

}  // namespace lockfilter
