#include "filter/compile/glob.hpp"

#include <bitset>

#include "base/errors.hpp"

namespace lockfilter {
namespace {

using Bytes = std::bitset<256>;

void append(lf_glob& glob, const Bytes& accepted) {
  glob.done <<= 1;
  if (glob.done == 0) throw usage_error("the text is longer than 63 characters", "shorten it with *");
  for (std::size_t byte = 0; byte < accepted.size(); ++byte)
    glob.advances[byte] |= accepted[byte] ? glob.done : 0;
}

Bytes only(char byte) { return Bytes().set(static_cast<unsigned char>(byte)); }

/// Reads the set whose "[" has just been taken from `pattern`.
Bytes take_set(std::string_view& pattern) {
  const bool inverted = pattern.starts_with('!') || pattern.starts_with('^');
  pattern.remove_prefix(inverted ? 1 : 0);
  const std::size_t end = pattern.find(']', 1);
  if (end == std::string_view::npos) throw usage_error("unclosed [ in the glob", "a literal [ is [[]");
  Bytes set;
  for (std::size_t i = 0; i < end; ++i) {
    const auto first = static_cast<unsigned char>(pattern[i]);
    if (i + 2 < end && pattern[i + 1] == '-') i += 2;
    for (unsigned byte = first; byte <= static_cast<unsigned char>(pattern[i]); ++byte) set.set(byte);
  }
  pattern.remove_prefix(end + 1);
  return inverted ? ~set : set;
}

}  // namespace

lf_glob compile_glob(std::string_view pattern) {
  lf_glob glob{.done = 1};
  while (!pattern.empty()) {
    const char next = pattern.front();
    pattern.remove_prefix(1);
    if (next == '*') {
      glob.stars |= glob.done;
    } else {
      append(glob, next == '?' ? ~Bytes() : next == '[' ? take_set(pattern) : only(next));
    }
  }
  return glob;
}

lf_glob compile_exact_text(std::string_view text) {
  lf_glob glob{.done = 1};
  for (const char byte : text) append(glob, only(byte));
  return glob;
}

}  // namespace lockfilter
