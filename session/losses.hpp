#pragma once

#include <initializer_list>

#include "base/text.hpp"

namespace lockfilter::session {

struct Loss {
  std::uint64_t count;
  std::string_view what;  ///< The words that follow the count.
};

/// A warning for each that is not zero.
inline std::vector<std::string> warnings_about(std::initializer_list<Loss> losses) {
  std::vector<std::string> warnings;
  for (const auto& [count, what] : losses) {
    if (count > 0) warnings.push_back(concat(count, " ", what));
  }
  return warnings;
}

}  // namespace lockfilter::session
