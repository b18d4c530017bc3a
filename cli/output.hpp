#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "lockfilter/error.hpp"

namespace lockfilter::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

/// Data, to stdout, as it is.
void print_data(std::string_view text);
/// Data, to stdout, in aligned columns.
void print_table(const Table& rows);
/// One document, to stdout: "version", the members of `body`, and "warnings".
void print_json(const Json& body, const std::vector<std::string>& warnings);

/// One line each, to stderr.
void print_note(std::string_view message);
void print_warnings(const std::vector<std::string>& warnings);
std::string note_text(std::string_view message);
std::string warning_text(std::string_view warning);
/// Underlines the error's span in `expression`.
std::string error_text(const Error& error, std::string_view expression = {});
void print_to_stderr(std::string_view text);

}  // namespace lockfilter::cli
