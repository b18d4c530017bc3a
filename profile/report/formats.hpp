#pragma once

#include <string>
#include <vector>

#include "profile/report/grouping.hpp"
#include "profile/report/holds.hpp"

namespace lockfilter::report {

struct Screen {
  std::size_t rows = 18;  ///< At most this many for each metric.
  std::size_t columns = 100;
  HoldOrder order = HoldOrder::total;
};

/// With no `keys`, a tree of locks, tasks, operations and causes. Otherwise a table.
std::string text(const Profile& profile, const Keys& keys, Screen screen);
/// The part of that for the event "hold": its sites, a histogram, and what filled the longest holds.
std::string holds_text(const Metric& metric, Screen screen);

// In these two, the values of `keys` are the outermost frames.
/// Lines of "outer;inner weight", as flame graph tools read.
std::string folded(const Metric& metric, const Keys& keys);
/// A flame graph in one page that loads nothing.
std::string html(const Profile& profile, const Metric& metric, const Keys& keys);

/// A gzipped profile.proto. `keys` become labels.
std::string pprof(const Profile& profile, const Metric& metric, const Keys& keys);

/// In aligned columns.
std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

/// With "..." for its end, if it is longer.
std::string shortened(std::string text, std::size_t columns);

/// "1.52 s", "830 us"
std::string format_time(std::uint64_t nanoseconds);

}  // namespace lockfilter::report
