// The one value for a lock that has been seen, and its one printer. The filter language is its parser.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "base/text.hpp"
#include "lockfilter/lock.hpp"

namespace lockfilter::session {

struct LockId {
  std::uint64_t address = 0;
  LockKind kind = LockKind::mutex;
  std::uint32_t process = 0;     ///< For an mmap_lock, whose it is.
  std::uint32_t generation = 0;  ///< Counts the times that its memory was seen to have gone to another use.

  auto operator<=>(const LockId&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

struct NamedLock {
  LockId id;
  std::string static_name;  ///< For a static lock, as "lockfilter locks" lists it.

  /// Whether text() has nothing better to give than the address and the kind.
  bool is_anonymous() const { return static_name.empty() && id.process == 0; }
  /// Accepted in a filter.
  std::string text() const {
    if (is_anonymous()) return concat(hex(id.address), " as ", to_string(id.kind));
    return static_name.empty() ? concat("mmap_lock@", id.process) : static_name;
  }
};

}  // namespace lockfilter::session
