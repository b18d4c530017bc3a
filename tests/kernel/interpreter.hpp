// A second opinion on what a filter means. It walks the syntax tree, and shares no code with the compiler.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "grammar/syntax.hpp"

namespace lockfilter::test {

/// Nothing means unknown.
using Answer = std::optional<bool>;

struct Facts {
  std::map<std::string, std::optional<std::uint64_t>> fields;
  std::string comm;
  std::map<std::string, Answer> locks;  ///< By canonical name.
};

Answer interpret(const grammar::Node& node, const Facts& facts);

}  // namespace lockfilter::test
