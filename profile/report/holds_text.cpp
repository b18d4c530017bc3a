
#include <algorithm>

#include "base/text.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/row_text.hpp"

namespace lockfilter::report {
namespace {

constexpr std::size_t fewest_columns = 40;

std::size_t room_after(std::size_t used, Screen screen) {
  return std::max(screen.columns, used + fewest_columns) - used;
}

std::string site_text(const HoldSite& site, Screen screen) {
  return site.stack ? stack_text(*site.stack, true, room_after(std::size("    taken by"), screen)) : "";
}

/// Sites that look the same on this screen share a row.
std::vector<HoldSite> visible_sites(const Metric& metric, Screen screen) {
  std::map<std::pair<std::string_view, std::string>, std::size_t> index;
  std::vector<HoldSite> sites;
  for (const HoldSite& site : metric.sites) {
    const auto [entry, is_new] = index.try_emplace({site.lock, site_text(site, screen)}, sites.size());
    is_new ? sites.push_back(site) : merge(sites[entry->second], site);
  }
  rank(sites, screen.order);
  return sites;
}

std::string sites_text(const Metric& metric, Screen screen) {
  constexpr std::string_view columns = "{:>8} {:>8} {:>8} {:>8} {:>8} {:>8}  {}\n";
  const bool has_stacks = std::ranges::any_of(metric.sites, &HoldSite::stack);
  const std::vector<HoldSite> sites = visible_sites(metric, screen);
  const std::size_t shown = std::min(sites.size(), screen.rows);
  std::string out = formatted(columns, "total", "count", "waited", "median", "p99", "longest", "lock");
  for (const HoldSite& site : std::span(sites).first(shown)) {
    out += formatted(
        columns, format_time(site.total), site.lengths.size(), site.waited, format_time(site.percentile(50)),
        format_time(site.percentile(99)), format_time(site.lengths.back()),
        formatted("{}{}", site.lock, site.open > 0 ? formatted(" ({} still held)", site.open) : ""));
    if (site.stack) out += formatted("    taken by {}\n", site_text(site, screen));
  }
  return formatted("{}{}{}", out, shown < sites.size() ? more_rows : "",
                   has_stacks ? "" : "(record with -g to see where each lock was taken)\n");
}

std::string histogram_text(const Metric& metric) {
  constexpr std::uint64_t widest_bar = 40;
  std::vector<std::uint64_t> lengths;
  for (const HoldSite& site : metric.sites)
    lengths.insert(lengths.end(), site.lengths.begin(), site.lengths.end());
  std::ranges::sort(lengths);
  const std::vector<Bucket> buckets = histogram(lengths);
  const std::uint64_t most = std::ranges::max(buckets, {}, &Bucket::count).count;
  std::string out = formatted("{:>8} {:>8} {:>8}\n", "from", "below", "count");
  for (const auto& [from, until, count] : buckets) {
    const std::string bar((count * widest_bar + most - 1) / most, '#');
    out += formatted("{:>8} {:>8} {:>8}{}{}\n", format_time(from), format_time(until), count,
                     bar.empty() ? "" : "  ", bar);
  }
  return out;
}

std::string filling_text(const LongHold& hold, Screen screen) {
  constexpr std::size_t usual_rows = 3, margin = 16;
  const bool shows_all = screen.rows == SIZE_MAX;
  const std::uint64_t length = hold.row.weight;
  std::vector<Branch> causes = branches_of(
      pointers_to(hold.filling), {shows_all ? 0 : 0.2 * length, room_after(margin, screen)}, by_cause);
  std::uint64_t sampled = 0;
  for (const Branch& cause : causes) sampled += cause.weight;
  if (sampled < length - length / 10) causes.push_back({"(not sampled)", length - sampled});
  std::string out;
  for (const Line& line : lines_of(causes, {shows_all ? SIZE_MAX : usual_rows}).lines) {
    out += formatted("{:>{}}%  {}\n", line.share, margin - 3, line.text);
    if (!line.user_frames.empty()) out += formatted("{:{}}  from {}\n", "", margin, line.user_frames);
  }
  return out;
}

std::string longest_text(const Metric& metric, Screen screen) {
  std::string out = "the longest, and what filled them:\n";
  for (const LongHold& hold : metric.longest) {
    const Row& row = hold.row;
    out += formatted("{:>8}  {}  {}[{}]{}{}{}{}\n", format_time(row.weight), row.lock, row.comm,
                     row.tid.value_or(0), row.operation.empty() ? "" : "  ", row.operation,
                     hold.waited ? "  (waited for)" : "", hold.is_open ? "  (still held)" : "");
    out += filling_text(hold, screen);
  }
  return out;
}

}  // namespace

std::string holds_text(const Metric& metric, Screen screen) {
  return formatted("{}\n{}\n{}", sites_text(metric, screen), histogram_text(metric),
                   longest_text(metric, screen));
}

}  // namespace lockfilter::report
