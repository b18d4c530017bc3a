#include "waits/text.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::waits {
namespace {

using report::format_time;

constexpr std::size_t most_tasks = 5, most_activities = 5, most_victims_named = 3, stack_columns = 88;
/// Of a lock's waiting: the least that gets a line, and the least that sets a call path apart from its
/// caller.
constexpr double least_line = 0.01, least_path = 0.12;

using Lines = std::multimap<std::uint64_t, std::string, std::greater<>>;

std::string plural(std::uint64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

/// With its process, as in a report.
std::string label_of(const Task& task) { return concat(printable(task.comm), "[", task.pid, "]"); }

std::string path_text(std::span<const Frame> frames) {
  std::string text;
  std::string_view previous;
  for (const Frame& frame : frames) {
    // Without the suffix of a piece that the compiler split off, such as ".part.0".
    const auto function = std::string_view(frame.function).substr(0, frame.function.find('.'));
    if (std::exchange(previous, function) == function) continue;
    if (text.size() + function.size() > stack_columns && !text.empty()) break;
    text += (text.empty() ? "" : " < ") + printable(function);
  }
  return text;
}

class LockText {
 public:
  LockText(const LockBlame& lock, const Circumstances& circumstances)
      : lock_(lock), circumstances_(circumstances) {}

  std::string title() const {
    std::vector<std::string> parts{lock_.lock.text()};
    if (!lock_.lock.is_anonymous()) parts.emplace_back(to_string(lock_.lock.id.kind));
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
    for (const Victim& victim : lock_.victims) by_label[label_of(victim.task)] += victim.wait_ns;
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
          holder->waiting_for ? "waiting for " + holder->waiting_for->text() + " in " : "";
      by_state[fmt::format("  {:11}{}", name_of(holder->state), awaited)].push_back(holder);
    }
    Lines lines;
    for (const auto& [state, same] : by_state) {
      for (const auto& [share, frames] : summarize_stacks(same, least_path * lock_.wait_ns))
        lines.emplace(share, state + (frames.empty() ? "(other stacks, or none)" : path_text(frames)));
    }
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
    if (lock_.samples > 0 && lock_.unfinished_waits > 0 && lock_.needs_tracking)
      return ": a holder that had not let go by the end";
    if (!lock_.needs_tracking) return lock_.samples < 10 ? ": too few samples" : "";
    if (!can_track(lock_, circumstances_)) return ": this kernel refuses the hooks that would tell";
    return concat(": --lock ", shell_word(lock_.lock.text()), " would tell");
  }

  const LockBlame& lock_;
  const Circumstances& circumstances_;
};

}  // namespace

std::string text_of(const Findings& findings, const Circumstances& circumstances) {
  if (findings.locks.empty())
    return concat("no waits for kernel locks in ", format_time(findings.duration_ns), "\n");
  std::string text;
  std::uint64_t rest = findings.wait_ns;
  for (const LockBlame& lock : findings.locks) {
    const LockText parts(lock, circumstances);
    const std::string unfinished =
        lock.unfinished_waits > 0 ? concat(", ", lock.unfinished_waits, " still waiting") : "";
    text += concat(parts.title(), "  waited ", format_time(lock.wait_ns), " in ", plural(lock.waits, "wait"),
                   ", longest ", format_time(lock.longest_ns), unfinished, "\n", parts.causes(),
                   parts.victims(), "\n");
    rest -= lock.wait_ns;
  }
  if (const std::uint64_t others = findings.lock_count - findings.locks.size())
    text += concat(plural(others, "other lock"), ": waited ", format_time(rest), " (--top 0 shows all)\n");
  return concat(text, "next: ", next_command(findings.locks.front(), circumstances), "\n");
}

std::string text_of(const LongWaitBlame& wait, const Circumstances& circumstances) {
  const LockBlame& lock = wait.blame;
  const LockText parts(lock, circumstances);
  return fmt::format("at {:.3f} s  {} {} {} for {}\n{}\n", wait.ended_ns / 1e9,
                     label_of(lock.victims.at(0).task),
                     lock.unfinished_waits > 0 ? "still waits, after" : "waited", format_time(lock.wait_ns),
                     parts.title(), parts.causes());
}

}  // namespace lockfilter::waits
