#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "grammar/syntax.hpp"

namespace lockfilter::grammar {

inline constexpr std::size_t max_text_bytes = 64 << 10;
inline constexpr std::size_t max_predicates = 256;
inline constexpr std::size_t max_nesting = 64;

/// `event_fields` are a tracepoint's own. They hide built-in fields of the same name.
Node parse(std::string_view text, const std::vector<Field>& event_fields = {});

}  // namespace lockfilter::grammar
