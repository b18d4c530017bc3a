#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::report {
namespace {

std::size_t columns_of(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string shortened(std::string text, std::size_t columns) {
  if (columns_of(text) <= columns) return text;
  std::size_t size = columns - 3;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.erase(size) + "...";
}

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
std::string share(const Metric& metric, std::uint64_t weight) {
  const std::size_t width = metric.is_time ? 7 : concat(metric.weight).size();
  return fmt::format("{:5.1f}%  {:>{}}  ", percent(weight, metric.weight), amount(metric, weight), width);
}

/// A lock, a task that held it, or what the task was doing.
struct Branch {
  std::uint64_t weight = 0;
  std::array<std::uint64_t, std::size(perfdata::state_names)> weight_of_state{};
  std::map<std::string, Branch> children;
  bool shown = false;

  Branch& add(const std::string& label, const Row& row) {
    Branch& child = children[label];
    child.weight += row.weight;
    if (row.state) child.weight_of_state[static_cast<int>(*row.state)] += row.weight;
    return child;
  }
};

/// "  (69% sleeping, 31% running)"
std::string states_of(const Branch& branch) {
  std::multimap<std::uint64_t, std::string_view, std::greater<>> states;
  for (std::size_t state = 0; state < branch.weight_of_state.size(); ++state) {
    states.emplace(branch.weight_of_state[state], perfdata::state_names[state]);
  }
  std::vector<std::string> parts;
  for (const auto& [weight, name] : states) {
    const double part = percent(weight, branch.weight);
    if (part >= 0.5) parts.push_back(fmt::format("{:.0f}% {}", part, name));
  }
  return parts.empty() ? "" : concat("  (", join(parts, ", "), ")");
}

/// Marks the `count` heaviest branches, each after its parent. Returns whether that is all of them.
bool choose_branches(Branch& root, std::size_t count) {
  std::multimap<std::uint64_t, Branch*, std::greater<>> candidates{{0, &root}};
  for (std::size_t chosen = 0; chosen <= count && !candidates.empty(); ++chosen) {
    Branch* branch = candidates.extract(candidates.begin()).mapped();
    branch->shown = true;
    for (auto& [label, child] : branch->children) candidates.emplace(child.weight, &child);
  }
  return candidates.empty();
}

void append_branches(std::string& out, const Metric& metric, const Branch& parent, const std::string& indent,
                     bool with_states) {
  std::multimap<std::uint64_t, const std::pair<const std::string, Branch>*, std::greater<>> children;
  for (const auto& child : parent.children) {
    if (child.second.shown) children.emplace(child.second.weight, &child);
  }
  for (const auto& [weight, child] : children) {
    const auto& [label, branch] = *child;
    const bool is_stack = branch.children.empty();
    out +=
        concat(share(metric, weight), indent, label, with_states && !is_stack ? states_of(branch) : "", "\n");
    append_branches(out, metric, branch, indent + "  ", with_states);
  }
}

constexpr std::string_view more_rows = "(--top 0 shows the rest)\n";

std::string tree(const Metric& metric, Screen screen) {
  const bool with_locks = std::ranges::any_of(metric.rows, [](const Row& row) { return !row.lock.empty(); });
  const bool with_states =
      std::ranges::any_of(metric.rows, [](const Row& row) { return row.state != State::running; });
  const std::size_t used = share(metric, 0).size() + 4 + (with_states ? 11 : 0);
  const std::size_t columns = std::max(screen.columns, used + 20) - used;

  Branch root;
  for (const Row& row : metric.rows) {
    Branch& lock = with_locks ? root.add(row.lock.empty() ? "(no lock)" : std::string(row.lock), row) : root;
    const std::string state =
        with_states ? fmt::format("{:11}", row.state ? name_of(*row.state) : "off-CPU") : "";
    lock.add(concat(row.comm, "[", value_of(row, Key::pid), "]"), row)
        .add(state + stack_text(row, columns), row);
  }
  const bool complete = choose_branches(root, screen.rows);
  std::string out;
  append_branches(out, metric, root, "", with_states);
  return out.append(complete ? "" : more_rows);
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

bool is_scheduler(std::string_view function) {
  constexpr std::array prefixes{
      "__schedule",         "schedule",          "preempt_schedule",    "__cond_resched",
      "irqentry_exit",      "raw_irqentry",      "asm_sysvec_",         "asm_common_interrupt",
      "finish_task_switch", "__wait_for_common", "wait_for_completion", "__wait_rcu_gp"};
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return function.starts_with(prefix); });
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
