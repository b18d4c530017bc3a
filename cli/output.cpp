#include "cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::cli {
namespace {

enum class Colour { red = 31, yellow = 33, cyan = 36 };

std::string coloured(std::string_view text, Colour colour) {
  const bool plain = ::isatty(STDERR_FILENO) == 0 || std::getenv("NO_COLOR") != nullptr;
  return plain ? std::string(text) : formatted("\033[1;{}m{}\033[0m", static_cast<int>(colour), text);
}

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return printable(line);
}

std::string underlined(std::string_view text, Span span) {
  constexpr std::size_t context = 60;
  const std::size_t begin = std::min(span.begin, text.size());
  const std::size_t end = std::clamp(span.end, begin, std::min(begin + context, text.size()));
  const std::size_t first = begin - std::min(begin, context);
  const std::string before = (first > 0 ? "..." : "") + on_one_line(text.substr(first, begin - first));
  const std::string fault = on_one_line(text.substr(begin, end - begin));
  const std::string after =
      on_one_line(text.substr(end, context)) + (end + context < text.size() ? "..." : "");
  const std::string caret = "^" + std::string(std::max<std::size_t>(columns_of(fault), 1) - 1, '~');
  return formatted("  {}{}{}\n  {}{}\n", before, fault, after, std::string(columns_of(before), ' '),
                   coloured(caret, Colour::red));
}

}  // namespace

void print_data(std::string_view text) { write_all(STDOUT_FILENO, text, "the output"); }

void print_table(const Table& rows) { print_data(report::table_text(rows)); }

void print_json(const Json& body, const std::vector<std::string>& warnings) {
  Json document{{"version", 1}};
  document.update(body);
  document["warnings"] = Json::array();
  for (const std::string& warning : warnings) document["warnings"].push_back(printable(warning));
  print_data(document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

// Not through stdio, whose lock a stuck thread would keep.
void print_to_stderr(std::string_view text) {
  [[maybe_unused]] const ssize_t ignored =
      TEMP_FAILURE_RETRY(::write(STDERR_FILENO, text.data(), text.size()));
}

std::string note_text(std::string_view message) { return formatted("lockfilter: {}\n", printable(message)); }

void print_note(std::string_view message) { print_to_stderr(note_text(message)); }

std::string warning_text(std::string_view warning) {
  return formatted("lockfilter: {} {}\n", coloured("warning:", Colour::yellow), printable(warning));
}

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) print_to_stderr(warning_text(warning));
}

std::string error_text(const Error& error, std::string_view expression) {
  std::string text =
      formatted("lockfilter: {} {}\n", coloured("error:", Colour::red), printable(error.what()));
  if (const auto span = error.span(); span && !expression.empty()) text += underlined(expression, *span);
  if (!error.hint().empty())
    text += formatted("{} {}\n", coloured("hint:", Colour::cyan), printable(error.hint()));
  return text;
}

}  // namespace lockfilter::cli
