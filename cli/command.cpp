#include "cli/command.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <map>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter::cli {
namespace {

std::vector<std::string_view> items_of(std::string_view list, std::string_view option) {
  std::vector<std::string_view> items = split(list, ',');
  if (items.empty()) throw usage_error(formatted("{}: the list is empty", option));
  return items;
}

}  // namespace

Option Command::expression_argument() {
  return {"EXPR", "", "The filter, such as 'lock_held(mmap_lock):W'", &expression_, true};
}

Duration parse_duration(const std::string& text, const std::string& option) {
  const std::map<std::string_view, double> nanoseconds_in{{"ns", 1},  {"us", 1e3}, {"ms", 1e6},
                                                          {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = nanoseconds_in.find(rest);
  if (error == std::errc{} && unit != nanoseconds_in.end()) {
    const double nanoseconds = number * unit->second;
    if (nanoseconds >= 1 && nanoseconds < 1e18) return Duration{static_cast<Duration::rep>(nanoseconds)};
  }
  throw usage_error(formatted("{}: '{}' is not a duration", option, text),
                    "give a positive number and one of ns, us, ms, s, m, h, such as 5s");
}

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

pid_t parse_task(std::string_view text, std::string_view option) {
  return parse_count(text, option, std::numeric_limits<pid_t>::max());
}

Option::Parser list_into(std::vector<std::string>& values, std::string_view option) {
  return [&values, option](const std::string& list) {
    for (const std::string_view item : items_of(list, option)) values.emplace_back(item);
  };
}

Option::Parser tasks_into(std::vector<pid_t>& tasks, std::string_view option) {
  return [&tasks, option](std::string list) {
    std::ranges::replace_if(
        list, [](unsigned char c) { return std::isspace(c) != 0; }, ',');
    for (const std::string_view item : items_of(list, option)) tasks.push_back(parse_task(item, option));
  };
}

Option duration_option(std::optional<Duration>& duration) {
  return {"--duration", "TIME", "Stop after this long, such as 5s",
          [&duration](const std::string& text) { duration = parse_duration(text, "--duration"); }};
}

Option system_map_option(std::string& path) {
  return {"--system-map", "FILE",
          "The running kernel's System.map or vmlinux, if its kallsyms lists no variables", &path};
}

Option tree_option(bool& has_descendants) {
  return {"--tree", "", "With -p, also the children that exist already, and theirs", &has_descendants};
}

Option format_option(std::string& format, std::vector<std::string> choices) {
  format = choices.front();
  return {"--format",
          join(choices, "|"),
          "How to print the result",
          [&format, choices](const std::string& text) {
            if (std::ranges::find(choices, text) == choices.end()) {
              throw usage_error(
                  formatted("--format: unknown format '{}'", text),
                  did_you_mean(text, {choices.begin(), choices.end()}, "use " + join(choices, ", ")));
            }
            format = text;
          },
          false,
          choices};
}

}  // namespace lockfilter::cli
