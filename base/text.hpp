#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockfilter {

std::string vformatted(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format(). Only fmt's headers are used, so this keeps each folder from compiling the formatter anew.
template <class... Arguments>
std::string formatted(fmt::format_string<Arguments...> pattern, const Arguments&... arguments) {
  return vformatted(pattern, fmt::make_format_args(arguments...));
}

template <class Strings>
std::string join(const Strings& strings, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& string : strings) {
    text.append(before).append(string);
    before = separator;
  }
  return text;
}

/// Joins the first five items, and counts the rest.
std::string first_few(const std::vector<std::string>& items, std::string_view separator);

/// Appends `text` unless it is there.
void add_once(std::vector<std::string>& texts, std::string text);

inline std::string hex(std::uint64_t value) { return formatted("{:#x}", value); }

/// Nothing unless all of `digits` is one number that fits.
std::optional<std::uint64_t> parse_unsigned(std::string_view digits, int base = 10);

std::string_view trim(std::string_view text);

/// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Untrusted bytes as valid UTF-8 that is safe on a terminal: control characters and invalid
/// sequences become \xNN.
std::string printable(std::string_view bytes);

/// How wide that is, roughly.
std::size_t columns_of(std::string_view utf8);

/// An ELF symbol as its source has it.
std::string demangled(const std::string& symbol);

/// One word for a shell, whatever its bytes.
std::string shell_word(std::string_view text);

}  // namespace lockfilter
