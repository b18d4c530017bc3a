#include "cli/option_values.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

namespace lockfilter::cli {

std::uint64_t parse_count(std::string_view text, std::string_view option, std::uint64_t most) {
  const auto number = parse_unsigned(text);
  if (number && *number > 0 && *number <= most) return *number;
  throw usage_error(formatted("{}: '{}' is not a number from 1 to {}", option, text, most));
}

std::uint64_t parse_size(std::string_view text, std::string_view option) {
  const std::size_t unit =
      text.empty() ? std::string_view::npos
                   : std::string_view("KMG").find(std::toupper(static_cast<unsigned char>(text.back())));
  const unsigned shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  const auto number = parse_unsigned(text.substr(0, text.size() - (shift != 0 ? 1 : 0)));
  if (number && *number > 0 && *number <= UINT64_MAX >> shift) return *number << shift;
  throw usage_error(formatted("{}: '{}' is not a size", option, text),
                    "give a whole number, and perhaps K, M or G, such as 100M");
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
