#include "base/text.hpp"
#include "cli/commands.hpp"

namespace lockfilter::cli {
namespace {

std::string synopsis_of(const Command::Description& command) {
  std::string text = "**lockfilter " + command.name + "**";
  for (const Option& option : command.options) {
    if (option.required) {
      text += option.value_name.empty() ? formatted(" *{}*", option.names)
                                        : formatted(" **{}** *{}*", option.names, option.value_name);
    } else if (!option.names.starts_with('-')) {
      text += formatted(" \\[*{}*\\]", option.names);
    }
  }
  return formatted("{} \\[*OPTION*...\\]{}", text, command.takes_workload ? " \\[**--** *CMD*...\\]" : "");
}

std::string entry_of(const Option& option) {
  const std::string value = option.value_name.empty() ? "" : formatted(" *{}*", option.value_name);
  return formatted("**{}**{}\n: {}.\n\n", join(split(option.names, ','), "**, **"), value, option.help);
}

}  // namespace

std::string manual(const std::vector<Command::Description>& commands) {
  std::string text = "# Synopsis\n\n";
  for (const auto& command : commands) text += synopsis_of(command) + "  \n";
  text += "\n# Commands\n\nEXPR is a filter; see lockfilter(7).\n\n";
  for (const auto& command : commands) {
    text += formatted("## {}\n\n{}.\n\n```\n{}\n```\n\n", command.name, command.summary, command.example);
    for (const Option& option : command.options) text += entry_of(option);
  }
  return text;
}

}  // namespace lockfilter::cli
