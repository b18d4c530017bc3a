// Sorted, disjoint ranges of addresses, such as a process's mappings. A Range has `start`, `end`, and
// `from(address)`, which gives the part from there on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace lockfilter {

/// Replaces whatever was there, as mmap does.
template <class Range>
void overlay(std::vector<Range>& ranges, const Range& range) {
  if (range.start >= range.end) return;
  const auto first = std::ranges::upper_bound(ranges, range.start, {}, &Range::end);
  const auto last = std::ranges::lower_bound(ranges, range.end, {}, &Range::start);
  std::vector<Range> pieces;
  if (first != last && first->start < range.start) pieces.emplace_back(*first).end = range.start;
  pieces.push_back(range);
  if (first != last && last[-1].end > range.end) pieces.push_back(last[-1].from(range.end));
  ranges.insert(ranges.erase(first, last), pieces.begin(), pieces.end());
}

template <class Range>
const Range* range_at(const std::vector<Range>& ranges, std::uint64_t address) {
  const auto range = std::ranges::upper_bound(ranges, address, {}, &Range::end);
  return range != ranges.end() && range->start <= address ? &*range : nullptr;
}

}  // namespace lockfilter
