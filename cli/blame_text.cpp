#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "cli/blame_output.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::cli {
namespace {

using blame::Holder;
using blame::LockBlame;
using report::format_time;

constexpr std::size_t most_tasks = 5, most_activities = 5, most_victims_named = 3, stack_columns = 88;
/// Of a lock's waiting: the least that gets a line, and the least that sets a call path apart from its
/// caller.
constexpr double least_line = 0.01, least_path = 0.12;

using Holders = std::vector<const Holder*>;
using Lines = std::multimap<std::uint64_t, std::string, std::greater<>>;

std::string plural(std::uint64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

/// With its process, as in a report.
std::string label_of(const blame::Task& task) { return concat(printable(task.comm), "[", task.pid, "]"); }

std::uint64_t blame_of(const Holders& holders) {
  std::uint64_t sum = 0;
  for (const Holder* holder : holders) sum += holder->blamed_ns;
  return sum;
}

/// Without the frames that only say that the task is off the CPU.
std::span<const blame::Frame> telling_frames(const Holder& holder) {
  std::span frames(holder.stack);
  while (holder.state != blame::State::running && frames.size() > 1 &&
         report::is_scheduler(frames.front().function))
    frames = frames.subspan(1);
  return frames;
}

std::string path_text(std::span<const blame::Frame> frames) {
  std::string text;
  std::string_view previous;
  for (const blame::Frame& frame : frames) {
    // Without the suffix of a piece that the compiler split off, such as ".part.0".
    const auto function = std::string_view(frame.function).substr(0, frame.function.find('.'));
    if (std::exchange(previous, function) == function) continue;
    if (text.size() + function.size() > stack_columns && !text.empty()) break;
    text += (text.empty() ? "" : " < ") + printable(function);
  }
  return text;
}

/// Sums up stacks whose outermost `depth` frames are the same. A heavy callee gets lines of its own, and
/// the light ones together make one for their caller.
void summarize(const Holders& holders, std::size_t depth, double heavy, const std::string& prefix,
               Lines& lines) {
  std::map<std::string_view, Holders> callees;
  for (const Holder* holder : holders) {
    const auto frames = telling_frames(*holder);
    if (depth < frames.size()) callees[frames[frames.size() - 1 - depth].function].push_back(holder);
  }
  const std::uint64_t all = blame_of(holders);
  std::uint64_t rest = all;
  for (const auto& [function, callers] : callees) {
    const std::uint64_t share = blame_of(callers);
    if (share < std::min(heavy, 0.6 * all)) continue;
    summarize(callers, depth + 1, heavy, prefix, lines);
    rest -= share;
  }
  const std::string path = path_text(telling_frames(*holders.front()).last(depth));
  if (rest > 0) lines.emplace(rest, prefix + (depth > 0 ? path : "(other stacks, or none)"));
}

class LockText {
 public:
  LockText(const LockBlame& lock, const BlameContext& context) : lock_(lock), context_(context) {}

  std::string title() const {
    std::vector<std::string> parts{lock_.name};
    if (lock_.name.find(" as ") == std::string::npos) parts.emplace_back(to_string(lock_.kind));
    if (!lock_.slab_cache.empty()) parts.push_back("in &" + printable(lock_.slab_cache));
    if (!lock_.waited_in.empty()) parts.push_back("taken by " + printable(lock_.waited_in));
    return join(parts, "  ");
  }

  std::string causes() const {
    std::map<std::string, Holders> by_task;
    for (const Holder& holder : lock_.holders) {
      const std::string& cgroup = holder.task.cgroup;
      by_task[label_of(holder.task) + (cgroup.empty() || cgroup == "/" ? "" : "  " + printable(cgroup))]
          .push_back(&holder);
    }
    Lines tasks;
    for (const auto& [label, holders] : by_task) tasks.emplace(blame_of(holders), label);

    std::string text;
    std::uint64_t others = 0;
    std::size_t shown = 0;
    for (const auto& [share, label] : tasks) {
      if (shown == 0 || (shown < most_tasks && is_worth_a_line(share))) {
        text += line(share, label) + activities(by_task[label]);
        ++shown;
      } else {
        others += share;
      }
    }
    if (is_worth_a_line(others)) text += line(others, plural(tasks.size() - shown, "other holder"));
    if (is_worth_a_line(lock_.handoff_ns))
      text += line(lock_.handoff_ns, "handoff: the next holder had yet to run");
    if (lock_.unknown_ns * 200 >= lock_.wait_ns) text += line(lock_.unknown_ns, "unknown" + why_unknown());
    return text;
  }

  std::string victims() const {
    std::map<std::string, std::uint64_t> by_label;
    for (const blame::Victim& victim : lock_.victims) by_label[label_of(victim.task)] += victim.wait_ns;
    Lines ranking;
    for (const auto& [label, wait_ns] : by_label) ranking.emplace(wait_ns, label);
    std::vector<std::string> parts;
    for (const auto& [wait_ns, label] : ranking) {
      if (parts.size() < most_victims_named) parts.push_back(concat(label, " ", format_time(wait_ns)));
    }
    if (ranking.size() > parts.size()) parts.push_back(concat(ranking.size() - parts.size(), " more"));
    return parts.empty() ? "" : concat("  victims: ", join(parts, ", "), "\n");
  }

 private:
  bool is_worth_a_line(std::uint64_t share) const { return share > 0 && share >= least_line * lock_.wait_ns; }

  std::string line(std::uint64_t share, const std::string& text) const {
    return fmt::format("  {:3.0f}%  {}\n", 100.0 * share / lock_.wait_ns, text);
  }

  std::string activities(const Holders& holders) const {
    std::map<std::string, Holders> by_state;
    for (const Holder* holder : holders) {
      const std::string awaited =
          holder->waiting_for.empty() ? "" : "waiting for " + holder->waiting_for + " in ";
      by_state[fmt::format("  {:11}{}", name_of(holder->state), awaited)].push_back(holder);
    }
    Lines lines;
    for (const auto& [state, same] : by_state) summarize(same, 0, least_path * lock_.wait_ns, state, lines);
    if (lines.size() == 1) return concat("        ", lines.begin()->second, "\n");
    std::string text;
    std::size_t shown = 0;
    for (const auto& [share, activity] : lines) {
      if (shown == 0 || (shown < most_activities && is_worth_a_line(share / 3)))
        text += line(share, activity);
      ++shown;
    }
    return text;
  }

  std::string why_unknown() const {
    if (lock_.needs_tracking && !context_.can_track) return ": this kernel refuses the hooks that would tell";
    if (lock_.needs_tracking) return concat(": --lock ", shell_word(lock_.name), " would tell");
    if (lock_.samples < 10) return ": too few samples";
    return lock_.name.starts_with("mmap_lock@") ? ": a reader that was not seen to take it" : "";
  }

  const LockBlame& lock_;
  const BlameContext& context_;
};

std::string next_command(const LockBlame& lock, const BlameContext& context) {
  const bool is_mystery = lock.needs_tracking && lock.unknown_ns > lock.wait_ns / 2;
  if (is_mystery && context.can_track)
    return concat("lockfilter blame --lock ", shell_word(lock.name), " ", context.target);
  // Where the kernel refuses hooks, no filter can tell more than an rwsem's writers.
  const bool writers_only =
      !context.can_track && lock.kind == LockKind::rwsem && !lock.name.starts_with("mmap_lock@");
  // lock_blocking would miss a sleep that begins before the first waiter comes.
  const bool is_asleep = !lock.holders.empty() && lock.holders.front().state == blame::State::sleeping;
  const std::string filter =
      is_mystery ? concat("lock_waiting(", lock.name, ")")
                 : concat(is_asleep ? "lock_held(" : "lock_blocking(", lock.name, writers_only ? "):W" : ")");
  return "lockfilter record -a -g " + shell_word(filter);
}

}  // namespace

std::string blame_text(const blame::Findings& findings, const BlameContext& context) {
  if (findings.locks.empty())
    return concat("no waits for kernel locks in ", format_time(findings.duration_ns), "\n");
  std::string text;
  std::uint64_t rest = findings.wait_ns;
  for (const LockBlame& lock : findings.locks) {
    const LockText parts(lock, context);
    const std::string unfinished =
        lock.unfinished_waits > 0 ? concat(", ", lock.unfinished_waits, " still waiting") : "";
    text += concat(parts.title(), "  waited ", format_time(lock.wait_ns), " in ", plural(lock.waits, "wait"),
                   ", longest ", format_time(lock.longest_ns), unfinished, "\n", parts.causes(),
                   parts.victims(), "\n");
    rest -= lock.wait_ns;
  }
  if (const std::uint64_t others = findings.lock_count - findings.locks.size())
    text += concat(plural(others, "other lock"), ": waited ", format_time(rest), " (--top 0 shows all)\n");
  return concat(text, "next: ", next_command(findings.locks.front(), context), "\n");
}

std::string blame_text(const blame::LongWait& wait, const BlameContext& context) {
  const LockBlame& lock = wait.blame;
  const LockText parts(lock, context);
  return fmt::format("at {:.3f} s  {} {} {} for {}\n{}\n", wait.ended_ns / 1e9,
                     label_of(lock.victims.at(0).task),
                     lock.unfinished_waits > 0 ? "still waits, after" : "waited", format_time(lock.wait_ns),
                     parts.title(), parts.causes());
}

}  // namespace lockfilter::cli
