// The lengths of holds: by the site that took the lock, and what filled the longest.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "profile/perfdata/own_fields.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::report {

enum class HoldOrder { total, count, median, p99, longest };
inline constexpr std::string_view hold_order_names[] = {"total", "count", "median", "p99", "longest"};

/// Largest first.
void rank(std::vector<HoldSite>& sites, HoldOrder order);
void merge(HoldSite& site, const HoldSite& other);

struct Bucket {
  std::uint64_t from, until, count;
};
/// In steps of 1, 2 and 5, from the bucket of the first length to that of the last. `lengths` are sorted.
std::vector<Bucket> histogram(std::span<const std::uint64_t> lengths);

/// Takes a recording's samples and holds, in order of time.
class HoldTally {
 public:
  static constexpr std::size_t longest_kept = 5;

  /// A sample or an interval of time.
  void add_sample(const Row& row, std::uint64_t time);
  void add_hold(const Row& row, bool has_stack, const perfdata::HoldFields& fields);
  void finish(Metric& metric) &&;

 private:
  std::vector<Row> filling_of(std::int32_t tid, std::uint64_t start);

  /// For each task, since it last had no hold.
  std::unordered_map<std::int32_t, std::vector<std::pair<std::uint64_t, Row>>> samples_;
  std::map<std::pair<std::string_view, const Stack*>, std::size_t> site_index_;
  std::vector<HoldSite> sites_;
  std::vector<LongHold> longest_;
};

}  // namespace lockfilter::report
