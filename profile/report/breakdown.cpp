#include "profile/report/breakdown.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::report {
namespace {

std::uint64_t weight_of(const Parts& parts) {
  std::uint64_t sum = 0;
  for (const Part* part : parts) sum += part->weight;
  return sum;
}

std::map<std::string_view, Parts> split_by(const Parts& parts, std::string Part::*member) {
  std::map<std::string_view, Parts> groups;
  for (const Part* part : parts) groups[part->*member].push_back(part);
  return groups;
}

/// Since glibc 2.41, each system call that can be cancelled goes through these.
bool is_cancellation_point(std::string_view function) {
  return function.starts_with("__syscall_cancel") || function.starts_with("__internal_syscall_cancel");
}

/// Without the frames that every such stack has.
Calls telling_frames(const Part& part, bool in_kernel) {
  Calls frames = in_kernel ? part.kernel : part.user;
  while (frames.size() > 1 &&
         (in_kernel ? is_scheduler(frames.front()) : is_cancellation_point(frames.front())))
    frames = frames.subspan(1);
  return without_start_up(frames, in_kernel);
}

/// A frame with no name is "FILE+0xOFFSET", or an address. This is all but its number.
constexpr std::string_view number_mark = "0x";
std::string_view without_number(std::string_view frame) {
  const std::size_t mark = frame.starts_with(number_mark) ? 0 : frame.rfind("+0x");
  return mark == std::string_view::npos ? frame
                                        : frame.substr(0, frame.find(number_mark, mark) + number_mark.size());
}

/// Numbers tell stacks apart, but tell a reader nothing. So a run of such frames in one file becomes one.
std::vector<std::string_view> with_nameless_merged(Calls frames) {
  std::vector<std::string_view> merged;
  for (const std::string_view frame : frames) {
    const std::string_view start = without_number(frame);
    if (start == frame || merged.empty() || merged.back() != start) merged.push_back(start);
  }
  return merged;
}

struct Stacked {
  const Part* part;
  Calls frames;
};

/// Parts whose outermost frames are these.
struct CallPath {
  Parts parts;
  std::vector<std::string_view> frames;
};

/// For stacks whose outermost `depth` frames are the same.
void find_paths(const std::vector<Stacked>& stacks, std::size_t depth, double heavy,
                std::vector<CallPath>& paths) {
  struct Callee {
    std::vector<Stacked> stacks;
    std::uint64_t weight = 0;
  };
  std::map<std::string_view, Callee> callees;
  const Calls shared = stacks.front().frames.last(depth);
  CallPath rest{{}, {shared.begin(), shared.end()}};
  std::uint64_t all = 0;
  for (const Stacked& stack : stacks) {
    all += stack.part->weight;
    if (depth == stack.frames.size()) {
      rest.parts.push_back(stack.part);
      continue;
    }
    Callee& callee = callees[stack.frames[stack.frames.size() - 1 - depth]];
    callee.stacks.push_back(stack);
    callee.weight += stack.part->weight;
  }

  for (const auto& [function, callee] : callees) {
    if (callee.weight >= heavy || callee.weight == all) {
      find_paths(callee.stacks, depth + 1, heavy, paths);
    } else {
      for (const Stacked& stack : callee.stacks) rest.parts.push_back(stack.part);
    }
  }
  if (!rest.parts.empty()) paths.push_back(std::move(rest));
}

std::vector<CallPath> call_paths(const Parts& parts, bool in_kernel, double heavy) {
  const auto merged = transformed(
      parts, [&](const Part* part) { return with_nameless_merged(telling_frames(*part, in_kernel)); });
  std::vector<Stacked> stacks;
  for (const Part* part : parts) stacks.push_back({part, merged[stacks.size()]});
  std::vector<CallPath> paths;
  find_paths(stacks, 0, heavy, paths);
  // A row of one stack keeps its numbers, for addr2line.
  for (CallPath& path : paths) {
    const Calls first = telling_frames(*path.parts.front(), in_kernel);
    const auto is_same = [&](const Part* part) {
      return std::ranges::equal(telling_frames(*part, in_kernel), first);
    };
    if (std::ranges::all_of(path.parts, is_same)) path.frames.assign(first.begin(), first.end());
  }
  return paths;
}

/// "leaf < caller < ...", as much of it as fits.
std::string path_text(Calls frames, bool in_kernel, std::size_t columns) {
  std::string text;
  std::string_view previous;
  for (std::string_view function : frames) {
    if (in_kernel) function = whole_function(function);
    if (in_kernel && std::exchange(previous, function) == function) continue;
    if (!text.empty() && columns_of(text) + 3 + columns_of(function) > columns) break;
    text += text.empty() ? shortened(std::string(function), columns) : formatted(" < {}", function);
    if (function == number_mark || function.ends_with("+0x")) text += "...";
  }
  return text;
}

std::vector<Branch> beyond(const Parts& parts, StackLayout layout) {
  Parts next;
  Part unknown{.who = "unknown"};
  for (const Part* part : parts) {
    if (part->next) next.push_back(part->next);
    if (!part->next) unknown.weight += part->weight;
  }
  if (next.empty()) return {};
  if (unknown.weight > 0) next.push_back(&unknown);
  return by_task(next, layout);
}

void add_lines(const std::vector<Branch>& branches, const std::set<const Branch*>& shown, std::size_t depth,
               unsigned whole, std::vector<Line>& lines) {
  std::vector<const Branch*> listed, left_out;
  for (const Branch& branch : branches) (shown.contains(&branch) ? listed : left_out).push_back(&branch);
  if (listed.empty()) return;
  std::ranges::stable_sort(listed, std::greater{}, &Branch::weight);

  Branch rest{formatted("{} others", left_out.size())};
  for (const Branch* branch : left_out) rest.weight += branch->weight;
  if (!left_out.empty()) listed.push_back(left_out.size() == 1 ? left_out.front() : &rest);

  const std::vector<unsigned> shares = apportion(transformed(listed, &Branch::weight), whole);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const Branch& branch = *listed[i];
    if (shares[i] == 0 && !shown.contains(&branch)) continue;
    const bool is_as_before = i > 0 && branch.user_frames == listed[i - 1]->user_frames;
    lines.push_back({depth, branch.weight, shares[i], branch.text, is_as_before ? "" : branch.user_frames});
    add_lines(branch.children, shown, depth + 1, shares[i], lines);
  }
}

}  // namespace

std::vector<Branch> by_cause(const Parts& parts, StackLayout layout) {
  constexpr std::size_t fewest_columns = 40;
  std::map<std::pair<std::string, std::string>, Parts> rows;
  for (const auto& [cause, same] : split_by(parts, &Part::cause)) {
    if (cause.empty()) return beyond(same, layout);
    // What it waited for in turn tells more than where it did so.
    if (std::ranges::any_of(same, [](const Part* part) { return part->next != nullptr; })) {
      rows[{std::string(cause), ""}] = same;
      continue;
    }
    const std::string start = formatted("{:9}  ", cause);
    const std::size_t columns =
        std::max(layout.columns, columns_of(start) + fewest_columns) - columns_of(start);
    for (const CallPath& kernel : call_paths(same, true, layout.heavy)) {
      for (const CallPath& user : call_paths(kernel.parts, false, layout.heavy)) {
        std::string first = path_text(kernel.frames, true, columns);
        std::string second = path_text(user.frames, false, first.empty() ? columns : layout.columns);
        if (first.empty()) first.swap(second);
        const bool has_stacks = std::ranges::any_of(
            user.parts, [](const Part* part) { return !part->kernel.empty() || !part->user.empty(); });
        if (first.empty()) first = has_stacks ? "(various stacks)" : "(no stack)";
        std::ranges::copy(user.parts, std::back_inserter(rows[{start + first, second}]));
      }
    }
  }

  std::vector<Branch> branches;
  branches.reserve(rows.size());
  for (const auto& [texts, same] : rows)
    branches.push_back({texts.first, weight_of(same), beyond(same, layout), texts.second});
  return branches;
}

std::vector<Branch> by_task(const Parts& parts, StackLayout layout) {
  std::vector<Branch> tasks;
  for (const auto& [who, own] : split_by(parts, &Part::who)) {
    Branch& task = tasks.emplace_back(Branch{std::string(who), weight_of(own)});
    const auto operations = split_by(own, &Part::operation);
    for (const auto& [operation, same] : operations) {
      if (operations.size() > 1) {
        task.children.push_back({std::string(operation.empty() ? "(no known operation)" : operation),
                                 weight_of(same), by_cause(same, layout)});
      } else {
        if (!operation.empty()) task.text += formatted("  {}", operation);
        task.children = by_cause(same, layout);
      }
    }
  }
  return tasks;
}

Lines lines_of(const std::vector<Branch>& branches, Selection selection) {
  std::multimap<std::uint64_t, const Branch*, std::greater<>> candidates;
  const auto offer = [&](const std::vector<Branch>& children) {
    for (const Branch& child : children) candidates.emplace(child.weight, &child);
  };
  offer(branches);
  std::set<const Branch*> shown;
  while (!candidates.empty() && shown.size() < selection.rows &&
         (shown.empty() || candidates.begin()->first >= selection.least)) {
    const Branch* branch = candidates.extract(candidates.begin()).mapped();
    shown.insert(branch);
    offer(branch->children);
  }
  Lines result{.is_complete = candidates.empty()};
  add_lines(branches, shown, 0, selection.whole, result.lines);
  return result;
}

std::vector<unsigned> apportion(const std::vector<std::uint64_t>& weights, unsigned whole) {
  const double all = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<unsigned> shares(weights.size());
  if (all == 0) return shares;

  std::multimap<double, std::size_t, std::greater<>> remainders;
  unsigned left = whole;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double exact = weights[i] / all * whole;
    shares[i] = std::min<unsigned>(exact, left);
    left -= shares[i];
    remainders.emplace(exact - shares[i], i);
  }
  for (auto next = remainders.begin(); left > 0 && next != remainders.end(); ++next, --left)
    ++shares[next->second];
  return shares;
}

}  // namespace lockfilter::report
