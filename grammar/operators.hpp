#pragma once

#include <array>
#include <string_view>

namespace lockfilter::grammar {

/// In the order of enum Operator.
inline constexpr std::array<std::string_view, 8> operator_spellings{
    "==", "!=", "<", "<=", ">", ">=", "&", "~"};

/// In the order of enum Relation.
inline constexpr std::array<std::string_view, 3> relation_spellings{"lock_held", "lock_blocking",
                                                                    "lock_waiting"};
inline constexpr std::string_view held_for_spelling = "held_for";

}  // namespace lockfilter::grammar
