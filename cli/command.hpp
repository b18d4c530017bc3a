#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lockfilter::cli {

class Supervisor;

/// A flag, an option or a positional argument, and where its value goes.
struct Option {
  using Parser = std::function<void(const std::string&)>;  ///< Called for each use. Throws Error.

  std::string names;       ///< "-o,--output", or "EXPR" for a positional argument.
  std::string value_name;  ///< Empty for a flag. With " ..." at its end, several words may follow.
  std::string help;
  std::variant<bool*, std::string*, Parser> target;
  bool required = false;
  std::vector<std::string> choices;  ///< For completion.
};

/// One subcommand. It describes its arguments as data, so that only command_line.cpp compiles CLI11.
class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::string example;
    std::vector<Option> options;
    bool takes_workload = false;  ///< Whether "-- CMD" may follow.
  };

  virtual ~Command() = default;
  virtual Description describe() = 0;
  /// Returns the exit status.
  virtual int run(const std::vector<std::string>& workload, Supervisor& supervisor) = 0;

  /// The text that an Error's span points into.
  const std::string& expression() const { return expression_; }

 protected:
  Option expression_argument();
  /// Sets the text that errors underline, for a command whose options hold parts of a filter.
  void point_errors_into(std::string text) { expression_ = std::move(text); }

 private:
  std::string expression_;
};

using Duration = std::chrono::nanoseconds;

// The values of options. `option` is named in the error.

/// "5s", "1.5m", "20ms"
Duration parse_duration(const std::string& text, const std::string& option);
/// From 1 to `most`.
std::uint64_t parse_count(std::string_view text, std::string_view option, std::uint64_t most);
/// "100M", "64k", "4096"
std::uint64_t parse_size(std::string_view text, std::string_view option);
pid_t parse_task(std::string_view text, std::string_view option);

/// For an option that takes a list with commas, and may be repeated.
Option::Parser list_into(std::vector<std::string>& values, std::string_view option);
/// The same for tasks. Blanks may separate them too, as pidof and pgrep print them.
Option::Parser tasks_into(std::vector<pid_t>& tasks, std::string_view option);

Option duration_option(std::optional<Duration>& duration);
Option system_map_option(std::string& path);
Option tree_option(bool& has_descendants);

/// --format, one of `choices`. Sets `format` to the first, which is the default.
Option format_option(std::string& format, std::vector<std::string> choices = {"text", "json"});

}  // namespace lockfilter::cli
