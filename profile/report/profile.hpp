#pragma once

// A recording, summed. Every name in it has been through printable().

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::report {

using perfdata::State;

struct Frame {
  std::string function;  ///< Where it has no name: "libc.so.6+0x1234", or an address.
  std::string file;
  bool in_kernel = false;

  bool operator<(const Frame& other) const {
    return std::tie(function, file, in_kernel) < std::tie(other.function, other.file, other.in_kernel);
  }
};

/// Leaf first. Equal frames have the same address, and so do equal stacks.
using Stack = std::vector<const Frame*>;

/// What tells one row from another. A part that was not recorded, or is not asked for, is empty.
struct Group {
  std::string_view lock, comm, cgroup;
  std::optional<std::int32_t> pid, tid;
  std::optional<State> state;
  const Stack* stack = nullptr;

  bool operator==(const Group&) const = default;
};

struct Row : Group {
  std::uint64_t samples = 0;
  std::uint64_t weight = 0;  ///< The sum of their periods.
};

/// Samples whose periods can be added: one event's, or a time event's and those of time off the CPU.
struct Metric {
  std::string name;
  bool is_time = false;  ///< If so, weights are in nanoseconds.
  std::uint64_t samples = 0, weight = 0;
  std::vector<Row> rows;  ///< Heaviest first.
};

struct Profile {
  std::vector<Metric> metrics;  ///< Those that have samples.
  std::string filter;
  std::optional<std::uint64_t> duration_ns;
  std::uint64_t samples = 0, lost = 0;
  std::vector<std::string> warnings;
  std::shared_ptr<const void> storage;  ///< What the rows point into.
};

/// Reads a whole recording. Memory grows with the number of rows, not of samples.
Profile read_profile(int fd, const std::string& name);

}  // namespace lockfilter::report
