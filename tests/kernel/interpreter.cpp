#include "tests/kernel/interpreter.hpp"

#include <fnmatch.h>

namespace lockfilter::test {
namespace {

using grammar::Operator;

template <class Value>
bool compare(Value left, Operator op, Value right) {
  switch (op) {
    case Operator::equal: return left == right;
    case Operator::unequal: return left != right;
    case Operator::less: return left < right;
    case Operator::at_most: return left <= right;
    case Operator::greater: return left > right;
    case Operator::at_least: return left >= right;
    default: return (left & right) != 0;
  }
}

Answer interpret_comparison(const grammar::Comparison& comparison, const Facts& facts) {
  if (comparison.op == Operator::matches)
    return ::fnmatch(comparison.text.c_str(), facts.comm.c_str(), 0) == 0;
  if (comparison.field.name == "comm")
    return (facts.comm == comparison.text) == (comparison.op == Operator::equal);
  const auto value = facts.fields.at(comparison.field.name);
  if (!value) return std::nullopt;
  if (comparison.field.type != grammar::FieldType::signed_number)
    return compare(*value, comparison.op, comparison.number);
  return compare<std::int64_t>(*value, comparison.op, comparison.number);
}

}  // namespace

Answer interpret(const grammar::Node& node, const Facts& facts) {
  if (const auto* test = std::get_if<grammar::LockTest>(&node.content))
    return facts.locks.at(canonical(test->lock));
  if (const auto* comparison = std::get_if<grammar::Comparison>(&node.content))
    return interpret_comparison(*comparison, facts);
  const auto connective = std::get<grammar::Connective>(node.content);
  if (connective == grammar::Connective::negation) {
    const Answer operand = interpret(node.children.at(0), facts);
    return operand ? Answer(!*operand) : std::nullopt;
  }
  const bool decisive = connective == grammar::Connective::any;
  Answer result = !decisive;
  for (const grammar::Node& child : node.children) {
    const Answer operand = interpret(child, facts);
    if (operand == decisive) return decisive;
    if (!operand) result = std::nullopt;
  }
  return result;
}

}  // namespace lockfilter::test
