// Values of options that several commands take.
#pragma once

#include <sys/types.h>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"

namespace lockfilter::cli {

/// From 1 to `most`. `option` is named in the error.
std::uint64_t parse_count(std::string_view text, std::string_view option, std::uint64_t most);

/// "100M", "64k", "4096"
std::uint64_t parse_size(std::string_view text, std::string_view option);

/// For an option that takes a list with commas, and may be repeated.
template <class T, class Convert>
Option::Parser list_into(std::vector<T>& values, std::string_view option, Convert convert) {
  return [&values, option, convert](const std::string& list) {
    const auto items = split(list, ',');
    if (items.empty()) throw usage_error(formatted("{}: the list is empty", option));
    for (const std::string_view item : items) values.push_back(convert(item, option));
  };
}

std::string as_text(std::string_view item, std::string_view option);
pid_t as_task(std::string_view item, std::string_view option);
/// Like list_into(), for tasks. Blanks may separate them too, as pidof and pgrep print them.
Option::Parser tasks_into(std::vector<pid_t>& tasks, std::string_view option);

inline Option tree_option(bool& has_descendants) {
  return {"--tree", "", "With -p, also the children that exist already, and theirs", &has_descendants};
}

}  // namespace lockfilter::cli
