// What the grammar hands on for each predicate: its pieces, not yet given a meaning.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "grammar/syntax.hpp"

namespace lockfilter::grammar {

/// In the order of enum Operator.
inline constexpr std::array<std::string_view, 8> operator_spellings{
    "==", "!=", "<", "<=", ">", ">=", "&", "~"};

/// In the order of enum Relation.
inline constexpr std::array<std::string_view, 3> relation_spellings{"lock_held", "lock_blocking",
                                                                    "lock_waiting"};
inline constexpr std::string_view held_for_spelling = "held_for";

/// Empty if that piece is absent.
struct Token {
  std::string_view text;
  Span span;

  explicit operator bool() const { return !text.empty(); }
  [[noreturn]] void reject(const std::string& cause, std::string hint = {}) const {
    throw usage_error(cause, std::move(hint), span);
  }
};

struct PredicateTokens {
  Token name;  ///< A field, or a function such as lock_held.
  Token op, value;
  Token lock, file, locked_file, variable, type, path, slab, module, symbol, offset, process, kind,
      inner_mode, outer_mode;
};

Operator read_operator(const Token& op);
Comparison read_comparison(const PredicateTokens& tokens, const std::vector<Field>& event_fields);

/// Throws unless `name` is lock_held or one of its kin.
LockTest read_function(const Token& name);
LockTest read_lock_test(const PredicateTokens& tokens);
/// Whether what follows a lock test, such as "== 0", negates it.
bool comparison_negates(const PredicateTokens& tokens);

/// Without its quotes and escapes.
std::string read_text(const Token& value);
/// A number and perhaps a unit of time. `subject` is named in errors.
std::uint64_t read_nanoseconds(const Token& value, std::string_view subject);
/// In the largest unit that leaves it whole.
std::string time_text(std::uint64_t nanoseconds);
/// A decimal or 0x number with nothing after it.
std::uint64_t read_plain_number(const Token& token);

}  // namespace lockfilter::grammar
