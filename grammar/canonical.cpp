#include <algorithm>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "grammar/lock_names.hpp"
#include "grammar/tokens.hpp"

namespace lockfilter::grammar {
namespace {

std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += formatted("{}{}", c == '"' || c == '\\' ? "\\" : "", c);
  return formatted("\"{}\"", printable(escaped));
}

std::string value_text(const Comparison& comparison) {
  const Field& field = comparison.field;
  if (field.type == FieldType::text || field.type == FieldType::cgroup) return in_quotes(comparison.text);
  const auto constant = std::ranges::find(field.constants, comparison.number, &Constant::value);
  if (constant != field.constants.end()) return std::string(constant->name);
  if (field.type == FieldType::signed_number)
    return std::to_string(static_cast<std::int64_t>(comparison.number));
  const bool reads_better_in_hex = field.type == FieldType::address || comparison.op == Operator::has_bits;
  return reads_better_in_hex ? hex(comparison.number) : std::to_string(comparison.number);
}

std::string unstated(const LockName& lock) {
  switch (lock.form) {
    case LockForm::symbol: {
      // A single letter after ':' would be read as a mode.
      const bool needs_offset = lock.number || (!lock.module.empty() && lock.name.size() == 1);
      return formatted("{}{}{}{}", lock.module, lock.module.empty() ? "" : ":", lock.name,
                       needs_offset ? formatted("+{}", lock.number.value_or(0)) : "");
    }
    case LockForm::address: return hex(*lock.number);
    case LockForm::path: return "current->" + lock.name;
    case LockForm::inode: return formatted("inode({})->{}", in_quotes(lock.owner), lock.name);
    case LockForm::member: return formatted("{}::{}", lock.owner, lock.name);
    case LockForm::flock: return formatted("flock({})", in_quotes(lock.owner));
    case LockForm::pthread: {
      const std::string place =
          lock.name.empty() ? hex(*lock.number)
                            : formatted("{}{}", lock.name, lock.number ? formatted("+{}", *lock.number) : "");
      return formatted("pthread({})@{}", place, lock.process);
    }
    case LockForm::kind: return std::string(to_string(*lock.kind));
    case LockForm::slab: return "&" + lock.name;
    case LockForm::mmap_lock_of_process: return formatted("mmap_lock@{}", *lock.number);
    case LockForm::mmap_lock_any: return "mmap_lock@any";
    default: return std::string(std::ranges::find(lock_words(), lock.form, &LockWord::form)->name);
  }
}

std::string operand_text(const Node& operand, Connective parent) {
  const auto* connective = std::get_if<Connective>(&operand.content);
  const auto* test = std::get_if<LockTest>(&operand.content);
  const bool binds_tighter = connective ? *connective == Connective::negation || parent == Connective::any
                                        : parent != Connective::negation || (test && !test->length);
  return binds_tighter ? canonical(operand) : formatted("({})", canonical(operand));
}

}  // namespace

std::string canonical(const LockName& lock) {
  const bool stated = lock.kind && lock.form != LockForm::kind;
  return stated ? formatted("{} as {}", unstated(lock), to_string(*lock.kind)) : unstated(lock);
}

std::string canonical(const Node& node) {
  if (const auto* test = std::get_if<LockTest>(&node.content)) {
    constexpr std::array modes{"", ":R", ":W"};
    const std::string argument =
        formatted("({}){}", canonical(test->lock), modes[static_cast<int>(test->mode)]);
    if (!test->length)
      return formatted("{}{}", relation_spellings[static_cast<int>(test->relation)], argument);
    return formatted("{}{} {} {}", held_for_spelling, argument,
                     operator_spellings[static_cast<int>(test->length->op)],
                     time_text(test->length->nanoseconds));
  }
  if (const auto* comparison = std::get_if<Comparison>(&node.content)) {
    return formatted("{} {} {}", comparison->field.name, operator_spellings[static_cast<int>(comparison->op)],
                     value_text(*comparison));
  }
  const auto connective = std::get<Connective>(node.content);
  const auto operands =
      transformed(node.children, [&](const Node& child) { return operand_text(child, connective); });
  if (connective == Connective::negation) return "!" + operands.front();
  return join(operands, connective == Connective::all ? " && " : " || ");
}

}  // namespace lockfilter::grammar
