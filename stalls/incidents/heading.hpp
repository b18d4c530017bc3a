// The few keys at the top of an incident that pruning needs. To parse a whole folder would hold watch up for
// seconds.
#pragma once

#include <string>
#include <string_view>

#include "stalls/incidents/ids.hpp"

namespace lockfilter::stalls::incidents {

struct Heading {
  /// They are all within this many bytes of the start.
  static constexpr std::size_t max_bytes = 16 << 10;

  WallTime started;
  std::uint64_t duration_ns = 0;  ///< Of its longest stall.
  std::uint64_t removed_before = 0;
  bool is_ongoing = false;
  std::string host;
};

/// What is not there stays 0.
Heading heading_of(std::string_view text);

/// The count is known only once room has been made for the text.
std::string with_removed_before(std::string_view text, std::uint64_t count);

}  // namespace lockfilter::stalls::incidents
