#include "cli/option_values.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

namespace lockfilter::cli {

std::uint64_t parse_count(std::string_view text, std::string_view option, std::uint64_t most) {
  const auto number = parse_unsigned(text);
  if (number && *number > 0 && *number <= most) return *number;
  throw Error(ErrorKind::usage, concat(option, ": '", text, "' is not a number from 1 to ", most));
}

std::string as_text(std::string_view item, std::string_view /*option*/) { return std::string(item); }

Option::Parser tasks_into(std::vector<pid_t>& tasks, std::string_view option) {
  return [parse = list_into(tasks, option, as_task)](std::string list) {
    std::ranges::replace_if(
        list, [](unsigned char c) { return std::isspace(c) != 0; }, ',');
    parse(list);
  };
}

pid_t as_task(std::string_view item, std::string_view option) {
  return parse_count(item, option, std::numeric_limits<pid_t>::max());
}

}  // namespace lockfilter::cli
