#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/text.hpp"
#include "profile/report/breakdown.hpp"
#include "profile/report/containers.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/task_groups.hpp"

namespace lockfilter::report {
namespace {

bool is_in_scheduler(const Frame* frame) { return frame->in_kernel && is_scheduler(frame->function); }

/// A kernel function without the suffix of a piece that the compiler split off, such as ".part.0".
std::string brief_label(const Frame& frame) {
  return frame.in_kernel ? frame.function.substr(0, frame.function.find('.')) : frame.label();
}

/// "leaf < caller < ...", as much of it as fits.
std::string calls_text(Stack::const_iterator frame, Stack::const_iterator end, std::size_t columns) {
  std::string text = shortened(brief_label(**frame), columns);
  while (++frame != end) {
    const std::string label = brief_label(**frame);
    if ((*frame)->in_kernel && label == brief_label(*frame[-1])) continue;
    if (columns_of(text) + 3 + columns_of(label) > columns) break;
    text.append(" < ").append(label);
  }
  return text;
}

std::string stack_text(const Row& row, std::size_t columns) {
  const Stack& stack = *row.stack;
  auto top = stack.begin();
  if (row.state != State::running) top = std::find_if_not(top, stack.end() - 1, is_in_scheduler);
  // Whoever asked for source lines wants to see them, however many kernel frames and stubs come first.
  const auto with_line = std::find_if(top, stack.end(), [](const Frame* frame) {
    return frame->line != 0 && !frame->source.ends_with(".S");
  });
  if (with_line == top || with_line == stack.end()) return calls_text(top, stack.end(), columns);
  const std::string start = calls_text(top, with_line, columns / 3) + " ... ";
  return start + calls_text(with_line, stack.end(), columns - columns_of(start));
}

double percent(std::uint64_t part, std::uint64_t whole) { return whole == 0 ? 0 : 100.0 * part / whole; }

std::string amount(const Metric& metric, std::uint64_t weight) {
  return metric.is_time ? format_time(weight) : concat(weight);
}

/// The columns that start every line.
std::string share(const Metric& metric, std::uint64_t weight, std::optional<double> rounded = {}) {
  const std::size_t width = metric.is_time ? 7 : concat(metric.weight).size();
  return fmt::format("{:5.1f}%  {:>{}}  ", rounded.value_or(percent(weight, metric.weight)),
                     amount(metric, weight), width);
}

constexpr std::string_view more_rows = "(--top 0 shows the rest)\n";

/// A recording has only the names of the threads that it sampled, so one of those stands for each process.
std::vector<Task> tasks_of(const std::vector<const Row*>& rows) {
  std::map<std::int32_t, std::string_view> process_names;
  for (const Row* row : rows) {
    const auto [name, is_new] = process_names.emplace(row->pid.value_or(0), row->comm);
    if (row->pid == row->tid) name->second = row->comm;
  }

  std::vector<Task> tasks;
  tasks.reserve(rows.size());
  for (const Row* row : rows) {
    tasks.push_back({.comm = std::string(row->comm),
                     .pid = static_cast<std::uint32_t>(std::max(row->pid.value_or(0), 0)),
                     .tid = static_cast<std::uint32_t>(std::max(row->tid.value_or(0), 0)),
                     .cgroup = std::string(row->cgroup),
                     .container = container_of(row->cgroup),
                     .process_comm = std::string(process_names[row->pid.value_or(0)])});
  }
  return tasks;
}

std::vector<Branch> branches_of(const std::vector<const Row*>& rows, StackLayout layout) {
  const std::vector<Task> tasks = tasks_of(rows);
  std::vector<std::string> who = rows_of(pointers_to(tasks));
  std::unordered_map<const Frame*, std::string> labels;
  std::vector<Part> parts;
  for (const Row* row : rows) {
    Part& part = parts.emplace_back(
        Part{std::move(who[parts.size()]), std::string(row->operation), std::string(row->cause)});
    part.weight = row->weight;
    for (const Frame* frame : *row->stack) {
      const auto [label, is_new] = labels.try_emplace(frame);
      if (is_new) label->second = frame->label();
      (frame->in_kernel ? part.kernel : part.user).push_back(label->second);
    }
  }
  return by_task(pointers_to(parts), layout);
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
        Branch{std::string(lock.empty() ? "(no lock)" : lock), 0, branches_of(rows, layout)});
    for (const Row* row : rows) branch.weight += row->weight;
  }
  const bool has_locks = by_lock.size() != 1 || !by_lock.contains("");

  const auto [lines, is_complete] =
      lines_of(has_locks ? branches : branches.front().children, {screen.rows, 0, tenths_of_a_percent});
  std::string out;
  for (const Line& line : lines) {
    const std::string indent(2 * line.depth, ' ');
    out += concat(share(metric, line.weight, line.share / 10.0), indent, line.text, "\n");
    if (!line.user_frames.empty()) out += concat(margin, indent, "  from ", line.user_frames, "\n");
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
      cells.push_back(key == Key::stack ? stack_text(row, stack_columns) : value_of(row, key));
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

  std::vector<std::string> lines{
      fmt::format("{:>{}}  ", metric.is_time ? "time" : "", share(metric, 0).size() - 2)};
  for (const auto& [weight, cells] : heaviest) lines.push_back(share(metric, weight));
  for (std::size_t column = 0; column < keys.size(); ++column) {
    std::vector<std::string_view> texts{name_of(keys[column])};
    for (const auto& [weight, cells] : heaviest) texts.emplace_back(cells[column]);
    const std::size_t width = columns_of(std::ranges::max(texts, {}, columns_of));
    for (std::size_t i = 0; i < texts.size(); ++i)
      lines[i].append(texts[i]).append(width - columns_of(texts[i]) + 2, ' ');
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return concat(join(lines, "\n"), "\n", complete ? "" : more_rows);
}

}  // namespace

std::string shortened(std::string text, std::size_t columns) {
  if (columns_of(text) <= columns) return text;
  std::size_t size = columns - 3;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.erase(size) + "...";
}

std::string format_time(std::uint64_t nanoseconds) {
  if (nanoseconds < 1000) return concat(nanoseconds, " ns");
  double value = nanoseconds / 1e3;
  std::string_view unit = "us";
  for (const std::string_view larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, (value < 9.995) + (value < 99.95), unit);
}

std::string text(const Profile& profile, const Keys& keys, Screen screen) {
  std::string out;
  if (!profile.filter.empty()) {
    const std::string length =
        profile.duration_ns ? ", recorded for " + format_time(*profile.duration_ns) : "";
    out = concat(shortened(profile.filter, 200), length, "\n");
  }
  if (profile.metrics.empty()) return out + "no samples\n";
  for (const Metric& metric : profile.metrics) {
    out += fmt::format("{}{}: {} in {} samples\n", out.empty() ? "" : "\n", metric.name,
                       amount(metric, metric.weight), metric.samples);
    out += keys.empty() ? tree(metric, screen) : table(metric, keys, screen);
  }
  return out;
}

}  // namespace lockfilter::report
