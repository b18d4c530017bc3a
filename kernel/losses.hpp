#pragma once

#include <initializer_list>

#include "base/text.hpp"

namespace lockfilter::kernel {

struct Loss {
  std::uint64_t count;
  std::string_view one, several;  ///< "sample was", "samples were"
  std::string_view rest;
};

/// A warning for each that is not zero.
inline std::vector<std::string> warnings_about(std::initializer_list<Loss> losses) {
  std::vector<std::string> warnings;
  for (const auto& [count, one, several, rest] : losses) {
    if (count > 0) warnings.push_back(formatted("{} {} {}", count, count == 1 ? one : several, rest));
  }
  return warnings;
}

}  // namespace lockfilter::kernel
