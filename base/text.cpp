#include "base/text.hpp"

#include <cxxabi.h>
#define HAVE_DECL_BASENAME 1  // Or libiberty declares it in a way that glibc does not.
#include <libiberty/demangle.h>
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <locale>
#include <memory>
#include <span>

namespace lockfilter {
namespace {

bool is_printable(char32_t code) {
  const bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= 0x20 && (code < 0x7f || code >= 0xa0) && !reorders_text && !is_surrogate;
}

/// The length of the character that starts `bytes`, or 0 if it is invalid or a control.
std::size_t printable_length(std::string_view bytes) {
  static const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  const char* next = nullptr;
  char32_t code = 0, *unused = nullptr;
  utf8.in(state, bytes.begin(), bytes.end(), next, &code, &code + 1, unused);
  return is_printable(code) ? next - bytes.begin() : 0;
}

}  // namespace

std::string vformatted(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string first_few(const std::vector<std::string>& items, std::string_view separator) {
  const std::size_t shown = std::min<std::size_t>(items.size(), 5);
  const std::string text = join(std::span(items).first(shown), separator);
  return shown == items.size() ? text : formatted("{} (and {} more)", text, items.size() - shown);
}

void add_once(std::vector<std::string>& texts, std::string text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
}

std::optional<std::uint64_t> parse_unsigned(std::string_view digits, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end()) return std::nullopt;
  return value;
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find(separator), text.size());
    if (length > 0) pieces.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = printable_length(bytes);
    length > 0 ? text.append(bytes, 0, length) : text.append(formatted("\\x{:02x}", bytes[0] & 0xff));
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::size_t columns_of(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string demangled(const std::string& symbol) {
  std::string name = symbol.substr(0, symbol.find('@'));  // Without a version.
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return name;
  // Rust's older names are valid in C++ too, but have a hash and escapes there.
  char* const of_rust = ::rust_demangle(name.c_str(), DMGL_NO_OPTS);
  const std::unique_ptr<char, void (*)(void*)> plain(
      of_rust ? of_rust : abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+/.,:@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  // Bytes that a terminal would act on need $'...', which has the same \xNN as printable().
  const bool needs_escapes = printable(text) != text;
  std::string word;
  for (const char c : text) {
    if (c == '\'') {
      word += needs_escapes ? "\\'" : "'\\''";
    } else {
      word.append(needs_escapes && c == '\\' ? 2 : 1, c);
    }
  }
  return formatted("{}{}'", needs_escapes ? "$'" : "'", printable(word));
}

}  // namespace lockfilter
