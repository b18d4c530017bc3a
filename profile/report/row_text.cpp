#include "profile/report/row_text.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/text.hpp"
#include "profile/report/containers.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/task_groups.hpp"

namespace lockfilter::report {
namespace {

bool is_in_scheduler(const Frame* frame) { return frame->in_kernel && is_scheduler(frame->function); }

std::string brief_label(const Frame& frame) {
  return frame.in_kernel ? std::string(whole_function(frame.function)) : frame.label();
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

/// A recording has only the names of the threads that it sampled, so one of those stands for each process.
std::vector<Task> tasks_of(const std::vector<const Row*>& rows) {
  std::map<std::int32_t, std::string_view> process_names;
  for (const Row* row : rows) {
    const auto [name, is_new] = process_names.emplace(row->pid.value_or(0), row->comm);
    if (row->pid == row->tid) name->second = row->comm;
  }

  return transformed(rows, [&](const Row* row) {
    return Task{.comm = std::string(row->comm),
                .pid = static_cast<std::uint32_t>(std::max(row->pid.value_or(0), 0)),
                .tid = static_cast<std::uint32_t>(std::max(row->tid.value_or(0), 0)),
                .cgroup = std::string(row->cgroup),
                .container = container_of(row->cgroup),
                .process_comm = std::string(process_names[row->pid.value_or(0)])};
  });
}

}  // namespace

std::string stack_text(const Stack& stack, bool is_running, std::size_t columns) {
  auto top = stack.begin();
  if (!is_running) top = std::find_if_not(top, stack.end() - 1, is_in_scheduler);
  // Whoever asked for source lines wants to see them, however many kernel frames and stubs come first.
  const auto with_line = std::find_if(top, stack.end(), [](const Frame* frame) {
    return frame->line != 0 && !frame->source.ends_with(".S");
  });
  if (with_line == top || with_line == stack.end()) return calls_text(top, stack.end(), columns);
  const std::string start = calls_text(top, with_line, columns / 3) + " ... ";
  return start + calls_text(with_line, stack.end(), columns - columns_of(start));
}

std::vector<Branch> branches_of(const std::vector<const Row*>& rows, StackLayout layout, Grouping group) {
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
  return group(pointers_to(parts), layout);
}

}  // namespace lockfilter::report
