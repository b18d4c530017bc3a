#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/target.hpp"
#include "profile/record/events.hpp"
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

struct Options {
  std::string expression, system_map;
  kernel::Target target;
  std::vector<std::string> events;
  Rate rate;
  bool stacks = false;
  CallGraph call_graph;
  bool no_build_id_cache = false;
  bool on_cpu_only = false;
  bool holds = false;
  std::uint64_t shortest_hold = 0;  ///< If not 0, only samples in holds of that many nanoseconds are kept.
  std::optional<std::size_t> ring_size;   ///< For each CPU, in bytes.
  std::vector<std::string> command_line;  ///< Stored in the recording.
};

}  // namespace lockfilter::record
