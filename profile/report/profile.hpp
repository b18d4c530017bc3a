#pragma once

// A recording, summed. Every name in it has been through printable().

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::report {

using perfdata::State;

struct Frame {
  std::string function;  ///< Where it has no name: "libc.so.6+0x1234", or an address.
  std::string file;
  bool in_kernel = false;
  std::string source;  ///< Only with Naming::lines, and where it is known.
  int line = 0;

  /// The function, followed by " (main.c:12)" if there is a line.
  std::string label() const;

  auto operator<=>(const Frame&) const = default;
};

/// Leaf first. Equal frames have the same address, and so do equal stacks.
using Stack = std::vector<const Frame*>;

/// What tells one row from another. A part that was not recorded, or is not asked for, is empty.
struct Group {
  std::string_view lock, comm, cgroup;
  std::optional<std::int32_t> pid, tid;
  std::optional<State> state;
  const Stack* stack = nullptr;
  std::string_view operation, cause;

  bool operator==(const Group&) const = default;
};

struct Row : Group {
  std::uint64_t samples = 0;
  std::uint64_t weight = 0;  ///< The sum of their periods.
};

/// The holds of one lock that one stack took.
struct HoldSite {
  std::string_view lock;
  const Stack* stack = nullptr;        ///< Null if stacks were not recorded.
  std::vector<std::uint64_t> lengths;  ///< Shortest first.
  std::uint64_t total = 0;
  std::uint64_t waited = 0, open = 0;  ///< How many had a waiter as they ended, and how many had not ended.

  /// The shortest length that so many in a hundred do not exceed.
  std::uint64_t percentile(unsigned percent) const {
    return lengths[(lengths.size() * percent + 99) / 100 - 1];
  }
};

struct LongHold {
  Row row;  ///< Its weight is the length.
  std::uint64_t start = 0;
  bool waited = false, is_open = false;
  std::vector<Row> filling;  ///< The samples of time that fell in it, heaviest first.
};

/// Samples whose periods can be added: one event's, or a time event's and those of time off the CPU.
struct Metric {
  std::string name;
  bool is_time = false;  ///< If so, weights are in nanoseconds.
  std::uint64_t samples = 0, weight = 0;
  std::vector<Row> rows;  ///< Heaviest first.
  // Only for the event "hold":
  std::vector<HoldSite> sites;
  std::vector<LongHold> longest;  ///< A few, longest first.
};

struct Profile {
  std::vector<Metric> metrics;  ///< Those that have samples.
  std::string filter;
  std::optional<std::uint64_t> duration_ns;
  std::uint64_t samples = 0, lost = 0;
  std::vector<std::string> warnings;
  std::shared_ptr<const void> storage;  ///< What the rows point into.
};

/// How user frames get their names.
struct Naming {
  bool lines = false;       ///< Give each its source line, and inlined functions frames of their own.
  bool debuginfod = false;  ///< Ask the servers in DEBUGINFOD_URLS for what is not on this machine.
  /// Since the epoch. read_profile() fills it in.
  std::optional<std::chrono::nanoseconds> recording_ended;
};

/// One sample, as it is read.
struct TimedSample {
  const Row& row;
  std::string_view event;
  std::uint64_t time = 0;
  bool is_time = false;  ///< Whether its weight is a length of time, which ends at `time`.
  std::optional<std::uint64_t> hold_start;
};
using SampleSink = std::function<void(const TimedSample&)>;

/// Reads a whole recording. Memory grows with the number of rows and of holds, not of samples.
/// `start` is the few bytes, if any, that have been read from `fd` already.
Profile read_profile(int fd, const std::string& name, Naming naming = {}, std::string_view start = {},
                     const SampleSink& sink = {});

}  // namespace lockfilter::report
