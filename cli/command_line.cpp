#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/commands.hpp"

namespace lockfilter::cli {
namespace {

void add_option(CLI::App& app, const Option& option) {
  if (auto* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  CLI::Option* added = nullptr;
  if (auto* const* text = std::get_if<std::string*>(&option.target)) {
    added = app.add_option(option.names, **text, option.help);
  } else {
    added = app.add_option(option.names, option.help)
                ->expected(1)
                ->take_all()
                ->allow_extra_args(option.value_name.ends_with(" ..."))
                ->each(std::get<Option::Parser>(option.target));
  }
  added->type_name(option.value_name)->required(option.required);
}

/// Makes one word of the several that "-p $(pidof nginx)" gives. No filter looks like them.
std::vector<std::string> with_task_lists_joined(const std::vector<std::string>& arguments) {
  std::vector<std::string> joined;
  for (const std::string& word : arguments) {
    const std::string_view option = joined.size() >= 2 ? std::string_view(joined[joined.size() - 2]) : "";
    const bool follows_list = option == "-p" || option == "--pid" || option == "-t" || option == "--tid";
    if (follows_list && !word.empty() && word.find_first_not_of("0123456789,") == std::string::npos) {
      joined.back() += "," + word;
    } else {
      joined.push_back(word);
    }
  }
  return joined;
}

void check_command_name(const std::string& typed, const std::vector<Command::Description>& descriptions) {
  const auto names = transformed<std::string_view>(descriptions, &Command::Description::name);
  if (typed.starts_with('-') || std::ranges::find(names, typed) != names.end()) return;
  throw usage_error(formatted("unknown command '{}'", typed),
                    did_you_mean(typed, names, "the commands are " + join(names, ", ")));
}

}  // namespace

Invocation parse_command_line(const std::vector<std::unique_ptr<Command>>& commands,
                              std::vector<std::string> arguments, bool has_workload) {
  CLI::App app{"Show what the holders of kernel locks are doing.", "lockfilter"};
  app.set_version_flag("--version", "lockfilter " LOCKFILTER_VERSION);
  app.require_subcommand(1);

  Invocation invocation;
  std::vector<Command::Description> descriptions;
  for (const auto& command : commands) {
    const auto& description = descriptions.emplace_back(command->describe());
    CLI::App* subcommand = app.add_subcommand(description.name, description.summary);
    for (const Option& option : description.options) add_option(*subcommand, option);
    subcommand->add_flag("-v,--verbose", invocation.verbose, "Show libbpf's messages and the verifier's log");
    subcommand->footer("Example:\n  " + description.example);
    subcommand->callback([&, chosen = command.get(), takes_workload = description.takes_workload] {
      if (has_workload && !takes_workload) throw CLI::ValidationError("this command takes no '-- CMD'");
      invocation.command = chosen;
    });
  }

  if (arguments.empty()) arguments.emplace_back("--help");
  const std::string first = arguments.front();
  check_command_name(first, descriptions);
  arguments = with_task_lists_joined(arguments);
  std::ranges::reverse(arguments);  // CLI11 takes them from the back.
  try {
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
  } catch (const CLI::ParseError& error) {
    throw usage_error(error.what(),
                      formatted("see lockfilter {}--help", first.starts_with('-') ? "" : first + " "));
  }
  return invocation;
}

}  // namespace lockfilter::cli
