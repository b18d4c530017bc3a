#include "cli/command.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter::cli {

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

Option duration_option(std::optional<Duration>& duration) {
  return {"--duration", "TIME", "Stop after this long, such as 5s",
          [&duration](const std::string& text) { duration = parse_duration(text, "--duration"); }};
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
