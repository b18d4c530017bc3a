// The formats that blame, why and report share.
#pragma once

#include "cli/command.hpp"
#include "stalls/output/advice.hpp"

namespace lockfilter::cli {

Option answer_format_option(std::string& format);
/// For a command that is about to write that format to standard output.
void refuse_binary_on_terminal(const std::string& format);
/// Any but text.
std::string in_format(const std::string& format, const std::vector<const stalls::Report*>& reports,
                      const std::vector<std::string>& warnings);

}  // namespace lockfilter::cli
