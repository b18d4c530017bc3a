#pragma once

#include <cstdint>
#include <string_view>

#include "profile/unwind/rule_cache.hpp"

namespace lockfilter::record {

/// How user stacks are found.
struct CallGraph {
  unwind::Tables tables;
  /// How much of its stack the kernel copies for each kept sample. With 0 it follows frame pointers instead.
  std::uint32_t copy_size = 16 << 10;
};

/// "auto", "fp", "sframe" or "dwarf", and for all but "fp" an optional ",SIZE". Throws Error.
CallGraph parse_call_graph(std::string_view text);

/// The stacks that are incomplete, by cause.
struct StackLosses {
  std::uint64_t too_deep = 0;
  std::uint64_t unreadable = 0;      ///< The stack was not in memory, or the task not on a CPU.
  std::uint64_t no_caller = 0;       ///< Code with neither a table nor a frame pointer.
  std::uint64_t no_kernel_part = 0;  ///< The kernel had no buffer free to walk its own stack into.

  std::uint64_t total() const { return too_deep + unreadable + no_caller + no_kernel_part; }
};

}  // namespace lockfilter::record
