#include "cli/option_values.hpp"

#include <limits>

namespace lockfilter::cli {

std::uint64_t parse_count(std::string_view text, std::string_view option, std::uint64_t most) {
  const auto number = parse_unsigned(text);
  if (number && *number > 0 && *number <= most) return *number;
  throw Error(ErrorKind::usage, concat(option, ": '", text, "' is not a number from 1 to ", most));
}

std::string as_text(std::string_view item, std::string_view /*option*/) { return std::string(item); }

pid_t as_task(std::string_view item, std::string_view option) {
  return parse_count(item, option, std::numeric_limits<pid_t>::max());
}

}  // namespace lockfilter::cli
