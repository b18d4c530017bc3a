
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/row_text.hpp"

namespace lockfilter::report {
namespace {

double percent(std::uint64_t part, std::uint64_t whole) { return whole == 0 ? 0 : 100.0 * part / whole; }

std::string amount(const Metric& metric, std::uint64_t weight) {
  return metric.is_time ? format_time(weight) : std::to_string(weight);
}

/// The columns that start every line.
std::string share(const Metric& metric, std::uint64_t weight, std::optional<double> rounded = {}) {
  const std::size_t width = metric.is_time ? 7 : std::to_string(metric.weight).size();
  return formatted("{:5.1f}%  {:>{}}  ", rounded.value_or(percent(weight, metric.weight)),
                   amount(metric, weight), width);
}

std::string tree(const Metric& metric, Screen screen) {
  constexpr unsigned tenths_of_a_percent = 1000;
  const std::string margin(share(metric, 0).size(), ' ');
  const std::size_t used = margin.size() + 6;
  const StackLayout layout{screen.rows == SIZE_MAX ? 0 : 0.5 * metric.weight / screen.rows,
                           std::max(screen.columns, used + 20) - used};

  std::map<std::string_view, std::vector<const Row*>> by_lock;
  for (const Row& row : metric.rows) by_lock[row.lock].push_back(&row);
  std::vector<Branch> branches;
  for (const auto& [lock, rows] : by_lock) {
    Branch& branch = branches.emplace_back(
        Branch{std::string(lock.empty() ? "(no lock)" : lock), 0, branches_of(rows, layout, by_task)});
    for (const Row* row : rows) branch.weight += row->weight;
  }
  const bool has_locks = by_lock.size() != 1 || !by_lock.contains("");

  const auto [lines, is_complete] =
      lines_of(has_locks ? branches : branches.front().children, {screen.rows, 0, tenths_of_a_percent});
  std::string out;
  for (const Line& line : lines) {
    const std::string indent(2 * line.depth, ' ');
    out += formatted("{}{}{}\n", share(metric, line.weight, line.share / 10.0), indent, line.text);
    if (!line.user_frames.empty()) out += formatted("{}{}  from {}\n", margin, indent, line.user_frames);
  }
  return out.append(is_complete ? "" : more_rows);
}

using Cells = std::vector<std::string>;

/// The weight of each line. Stacks that look the same once they are cut to `stack_columns` share one.
std::map<Cells, std::uint64_t> table_lines(const Metric& metric, const Keys& keys,
                                           std::size_t stack_columns) {
  std::map<Cells, std::uint64_t> weights;
  for (const Row& row : metric.rows) {
    Cells cells;
    for (const Key key : keys) {
      cells.push_back(key == Key::stack ? stack_text(*row.stack, row.state == State::running, stack_columns)
                                        : value_of(row, key));
      if (cells.back().empty()) cells.back() = "-";
    }
    weights[cells] += row.weight;
  }
  return weights;
}

std::string table(const Metric& metric, const Keys& keys, Screen screen) {
  constexpr std::size_t usual_cell = 14;
  const std::size_t used = share(metric, 0).size() + usual_cell * (keys.size() - 1);
  std::multimap<std::uint64_t, Cells, std::greater<>> heaviest;
  for (const auto& [cells, weight] : table_lines(metric, keys, std::max(screen.columns, used + 20) - used)) {
    heaviest.emplace(weight, cells);
  }
  const bool complete = heaviest.size() <= screen.rows;
  if (!complete) heaviest.erase(std::next(heaviest.begin(), screen.rows), heaviest.end());

  const std::size_t width = share(metric, 0).size() - 2;  // Without the gap that follows it.
  std::vector<Cells> rows{{formatted("{:>{}}", metric.is_time ? "time" : "", width)}};
  for (const Key key : keys) rows[0].emplace_back(name_of(key));
  for (const auto& [weight, cells] : heaviest) {
    Cells& row = rows.emplace_back(cells);
    row.insert(row.begin(), share(metric, weight).substr(0, width));
  }
  return table_text(rows).append(complete ? "" : more_rows);
}

}  // namespace

std::string shortened(std::string text, std::size_t columns) {
  if (columns_of(text) <= columns) return text;
  std::size_t size = columns - 3;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.erase(size) + "...";
}

std::string format_time(std::uint64_t nanoseconds) {
  if (nanoseconds < 1000) return formatted("{} ns", nanoseconds);
  double value = nanoseconds / 1e3;
  std::string_view unit = "us";
  for (const std::string_view larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return formatted("{:.{}f} {}", value, (value < 9.995) + (value < 99.95), unit);
}

std::string text(const Profile& profile, const Keys& keys, Screen screen) {
  std::string out;
  if (!profile.filter.empty()) {
    const std::string length =
        profile.duration_ns ? ", recorded for " + format_time(*profile.duration_ns) : "";
    out = formatted("{}{}\n", shortened(profile.filter, 200), length);
  }
  if (profile.metrics.empty()) return out + "no samples\n";
  for (const Metric& metric : profile.metrics) {
    const bool is_holds = !metric.sites.empty();
    out += formatted("{}{}: {} in {} {}\n", out.empty() ? "" : "\n", metric.name,
                     amount(metric, metric.weight), metric.samples, is_holds ? "holds" : "samples");
    out += !keys.empty() ? table(metric, keys, screen)
           : is_holds    ? holds_text(metric, screen)
                         : tree(metric, screen);
  }
  return out;
}

std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], columns_of(printable(row[i])));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) line += formatted("{:{}}", printable(row[i]), widths[i] + 2);
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace lockfilter::report
