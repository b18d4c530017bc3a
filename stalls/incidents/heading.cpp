#include "stalls/incidents/heading.hpp"

#include "base/text.hpp"

namespace lockfilter::stalls::incidents {
namespace {

/// The first value of that key. Users' text cannot pass for a key, since its quotes are escaped.
std::string_view first_value(std::string_view text, std::string_view key) {
  const std::string pattern = formatted("\"{}\":", key);
  const std::size_t at = text.find(pattern);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.find_first_not_of(" \"", at + pattern.size()), text.size()));
  return text.substr(0, text.find_first_of("\",}\n"));
}

}  // namespace

Heading heading_of(std::string_view text) {
  return {.started = parse_rfc_3339(std::string(first_value(text, "started"))).value_or(WallTime{}),
          .duration_ns = parse_unsigned(first_value(text, "longest_stall_ns"))
                             .value_or(parse_unsigned(first_value(text, "duration_ns")).value_or(0)),
          .removed_before = parse_unsigned(first_value(text, "removed_before")).value_or(0),
          .is_ongoing = first_value(text, "ongoing") == "true",
          .host = std::string(first_value(text, "host"))};
}

std::string with_removed_before(std::string_view text, std::uint64_t count) {
  std::string changed(text);
  if (const std::string_view old = first_value(text, "removed_before"); !old.empty())
    changed.replace(old.data() - text.data(), old.size(), std::to_string(count));
  return changed;
}

}  // namespace lockfilter::stalls::incidents
