#include "profile/report/holds.hpp"

#include <algorithm>

#include "profile/report/grouping.hpp"

namespace lockfilter::report {
namespace {

std::uint64_t figure_of(const HoldSite& site, HoldOrder order) {
  switch (order) {
    case HoldOrder::count: return site.lengths.size();
    case HoldOrder::median: return site.percentile(50);
    case HoldOrder::p99: return site.percentile(99);
    case HoldOrder::longest: return site.lengths.back();
    case HoldOrder::total: break;
  }
  return site.total;
}

}  // namespace

void rank(std::vector<HoldSite>& sites, HoldOrder order) {
  std::ranges::stable_sort(sites, std::greater{},
                           [order](const HoldSite& site) { return figure_of(site, order); });
}

void merge(HoldSite& site, const HoldSite& other) {
  const auto middle = site.lengths.insert(site.lengths.end(), other.lengths.begin(), other.lengths.end());
  std::inplace_merge(site.lengths.begin(), middle, site.lengths.end());
  site.total += other.total;
  site.waited += other.waited;
  site.open += other.open;
}

std::vector<Bucket> histogram(std::span<const std::uint64_t> lengths) {
  std::vector<Bucket> buckets;
  std::uint64_t from = 0, until = 1;
  for (int step = 0; !lengths.empty(); ++step) {
    const std::size_t count =
        until == UINT64_MAX ? lengths.size() : std::ranges::lower_bound(lengths, until) - lengths.begin();
    if (count > 0 || !buckets.empty()) buckets.push_back({from, until, count});
    lengths = lengths.subspan(count);
    from = until;
    until = from > UINT64_MAX / 3 ? UINT64_MAX : step % 3 == 1 ? from / 2 * 5 : from * 2;
  }
  return buckets;
}

void HoldTally::add_sample(const Row& row, std::uint64_t time) {
  samples_[row.tid.value_or(-1)].emplace_back(time, row);
}

std::vector<Row> HoldTally::filling_of(std::int32_t tid, std::uint64_t start) {
  RowSums sums;
  for (const auto& [time, row] : samples_[tid]) {
    if (time >= start) sums.add(row);
  }
  return std::move(sums).sorted();
}

void HoldTally::add_hold(const Row& row, bool has_stack, const perfdata::HoldFields& fields) {
  const Stack* stack = has_stack ? row.stack : nullptr;
  const auto [index, is_new] = site_index_.try_emplace({row.lock, stack}, sites_.size());
  if (is_new) sites_.push_back({row.lock, stack});
  HoldSite& site = sites_[index->second];
  const bool waited = fields.waited == perfdata::Waited::yes, is_open = fields.is_open != 0;
  site.lengths.push_back(row.weight);
  site.total += row.weight;
  site.waited += waited;
  site.open += is_open;

  const std::int32_t tid = row.tid.value_or(-1);
  const auto shorter =
      std::ranges::find_if(longest_, [&](const LongHold& hold) { return hold.row.weight < row.weight; });
  if (shorter != longest_.end() || longest_.size() < longest_kept) {
    longest_.insert(shorter, {row, fields.start, waited, is_open, filling_of(tid, fields.start)});
    if (longest_.size() > longest_kept) longest_.pop_back();
  }
  if (fields.is_nested == 0) samples_.erase(tid);
}

void HoldTally::finish(Metric& metric) && {
  for (HoldSite& site : sites_) std::ranges::sort(site.lengths);
  rank(sites_, HoldOrder::total);
  metric.sites = std::move(sites_);
  metric.longest = std::move(longest_);
}

}  // namespace lockfilter::report
