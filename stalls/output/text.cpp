#include "stalls/output/text.hpp"

#include <cmath>
#include <map>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "kallsyms/lock_classes.hpp"
#include "profile/report/breakdown.hpp"
#include "profile/report/formats.hpp"
#include "stalls/model/trees.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/holder_rows.hpp"
#include "stalls/output/sleep_text.hpp"
#include "stalls/output/stuck_text.hpp"

namespace lockfilter::stalls {
namespace {

using report::format_time;
using report::pointers_to;

std::string after_comma(const std::string& text) { return text.empty() ? "" : ", " + text; }

class LockText {
 public:
  LockText(const LockBlame& lock, const Circumstances& circumstances)
      : lock_(lock), circumstances_(circumstances) {}

  std::string title() const {
    std::vector<std::string> parts{name_of(lock_.lock)};
    const ObjectPtr& object = lock_.lock.object;
    if (!lock_.lock.is_anonymous() || object) {
      const std::string_view kind = to_string(lock_.lock.kind());
      if (!parts[0].starts_with(kind)) parts.emplace_back(kind);
      if (lock_.lock.id.kind != LockKind::futex || !object->name.empty()) return join(parts, "  ");
    }
    if (!lock_.slab_cache.empty()) parts.push_back("in &" + printable(lock_.slab_cache));
    if (!lock_.waited_in.empty()) parts.push_back("taken by " + lock_.waited_in);
    return join(parts, "  ");
  }

  std::string heading() const {
    const std::string unfinished =
        lock_.unfinished_waits > 0 ? formatted(", {} still waiting", lock_.unfinished_waits) : "";
    return formatted("{}  waited {} in {}, longest {}{}{}\n", title(), format_time(lock_.wait_ns),
                     plural(lock_.waits, "wait"), format_time(lock_.longest_ns), unfinished,
                     after_comma(requests()));
  }

  /// "to write in rename 60%, to read in stat 40%"
  std::string requests() const {
    const auto reads = [](const Victim& victim) {
      return std::ranges::any_of(victim.requests, &Request::reads);
    };
    // Most futexes are mutexes.
    const bool has_modes = lock_.lock.id.kind == LockKind::futex
                               ? std::ranges::any_of(lock_.victims, reads)
                               : kallsyms::classes_of(lock_.lock.id.kind, false).read != LF_NO_CLASS;
    std::map<std::string, std::uint64_t> by_text;
    for (const Victim& victim : lock_.victims) {
      for (const Request& request : victim.requests) {
        std::vector<std::string> words;
        if (has_modes) words.emplace_back(request.reads ? "to read" : "to write");
        if (!request.operation.empty()) words.push_back("in " + request.operation);
        if (!words.empty()) by_text[join(words, " ")] += request.wait_ns;
      }
    }
    std::erase_if(by_text, [this](const auto& entry) { return entry.second < least_line * lock_.wait_ns; });
    return heaviest(by_text, [&](std::string_view text, std::uint64_t wait_ns) {
      const long share = std::lround(100.0 * wait_ns / lock_.wait_ns);
      return share == 100 ? std::string(text) : formatted("{} {}%", text, share);
    });
  }

  std::string holders() const {
    std::vector<report::Branch> branches = branches_of(lock_, circumstances_.rows_by);
    std::uint64_t unknown_ns = lock_.unknown_ns;
    for (const auto& [cause, wait_ns] : lock_.without_holder_ns) {
      branches.push_back({text_without_holder(cause), wait_ns});
      unknown_ns -= wait_ns;
    }
    if (unknown_ns > 0) branches.push_back({unknown_text(), unknown_ns});
    return tree_of(branches, lock_.wait_ns);
  }

  std::string victims() const {
    const auto tasks = transformed(lock_.victims, [](const Victim& victim) { return &victim.task; });
    const std::vector<std::string> who =
        rows_of(tasks, circumstances_.rows_by.empty() && lock_.lock.id.kind == LockKind::runtime
                           ? report::Keys{report::Key::comm}
                           : circumstances_.rows_by);
    std::map<std::string, std::uint64_t> by_label;
    for (std::size_t i = 0; i < who.size(); ++i) by_label[who[i]] += lock_.victims[i].wait_ns;
    const auto show = [](std::string_view label, std::uint64_t wait_ns) {
      return formatted("{}  {}", label, format_time(wait_ns));
    };
    return by_label.empty() ? "" : formatted("  victims: {}\n", heaviest(by_label, show));
  }

 private:
  std::string text_without_holder(Cause cause) const {
    if (cause == Cause::owner_exited) return "owner-exited: its owner has exited, so nobody can let go";
    if (cause == Cause::forked) return "forked: it was locked when the process forked, so nobody can let go";
    const std::string device = lock_.lock.object ? printable(lock_.lock.object->device) : "";
    return formatted("disk{}{}: it stays locked until its I/O is done", device.empty() ? "" : " ", device);
  }

  std::string unknown_text() const {
    const bool is_frozen =
        is_freeze_lock(lock_.lock) && !lock_.victims.empty() && lock_.victims[0].requests[0].reads;
    return is_frozen ? "frozen " + printable(lock_.lock.object->name) : "unknown" + why_unknown();
  }

  std::string why_unknown() const {
    if (lock_.lock.id.kind == LockKind::rcu)
      return ": no reader was seen; a grace period takes some ticks by itself";
    if (lock_.suspects && lock_.suspects->count > 0) return ": " + text_of(*lock_.suspects);
    if (lock_.samples > 0 && lock_.unfinished_waits > 0 &&
        (lock_.needs_tracking || kallsyms::is_unreported(lock_.lock.id.kind)))
      return ": a holder that had not let go by the end";
    if (!lock_.needs_tracking) return lock_.samples < 10 ? ": too few samples" : "";
    if (!can_track(lock_, circumstances_)) return ": this kernel refuses the hooks that would tell";
    return formatted(": --lock {} would tell", shell_word(lock_.lock.exact_label()));
  }

  const LockBlame& lock_;
  const Circumstances& circumstances_;
};

std::string times_text(const Times& times, std::uint64_t duration_ns, const Circumstances& circumstances) {
  const auto shares =
      report::apportion({times.running_ns, times.runnable_ns, times.lock_ns, times.other_ns}, 100);
  const long threads = std::lround(1.0 * times.total_ns() / std::max<std::uint64_t>(duration_ns, 1));
  const std::string start =
      formatted("{}{}  {}", circumstances.title.empty() ? "the target" : printable(circumstances.title),
                threads > 1 ? formatted(" ({} threads)", threads) : "", format_time(duration_ns));
  if (times.total_ns() == 0) return start + ": it had no tasks\n\n";
  const long idle = shares[3] > 0 ? std::lround(100.0 * times.idle_ns / times.other_ns) : 0;
  return formatted("{}: {}% running, {}% runnable, {}% on locks, {}% in other sleeps{}\n\n", start, shares[0],
                   shares[1], shares[2], shares[3], idle > 0 ? formatted(", {}% of them idle", idle) : "");
}

std::string victims_text(const Stuck& root) {
  const auto tasks = transformed<const Task*>(
      root.victims, [&](std::size_t victim) { return &root.snapshot->entries[victim].link.task; });
  std::map<std::string, std::uint64_t> counts;
  for (const std::string& row : rows_of(tasks)) ++counts[row];
  return heaviest(counts);
}

std::string locks_text(const Report& findings, const std::vector<Tree>& trees,
                       const Circumstances& circumstances) {
  if (findings.lock_count == 0 && findings.command == Report::Command::blame) {
    return formatted("no waits for kernel locks{} in {}{}\n",
                     circumstances.is_narrowed ? " of those asked for" : "",
                     format_time(findings.duration_ns),
                     findings.times || !findings.stuck.empty()
                         ? ""
                         : "; with -p PID, blame also shows what else a process sleeps for");
  }

  std::string text;
  std::uint64_t rest = findings.wait_ns;
  for (const Tree& tree : trees) {
    const LockText parts(*tree.lock, circumstances);
    text += formatted("{}{}{}", parts.heading(), parts.holders(), parts.victims());
    for (const LockBlame* other : tree.others) {
      const LockText other_parts(*other, circumstances);
      text += formatted("  with the same root: {}  {}", other_parts.heading(), other_parts.victims());
    }
    for (const Stuck* root : tree.stuck)
      text += formatted("  with the same root, in other waits: {}\n", victims_text(*root));
    text += "\n";
  }
  for (const LockBlame& lock : findings.locks) rest -= lock.wait_ns;
  if (const std::uint64_t others = findings.lock_count - findings.locks.size())
    text += formatted("{}: waited {} (--top 0 shows all)\n",
                      plural(others, findings.locks.empty() ? "lock" : "other lock"), format_time(rest));
  return text;
}

/// The stuck tasks that no lock's tree shows.
std::vector<const Stuck*> other_stuck(const Report& findings, const std::vector<Tree>& trees) {
  std::vector<const Stuck*> others = pointers_to(findings.stuck);
  for (const Tree& tree : trees) {
    for (const Stuck* shown : tree.stuck) std::erase(others, shown);
  }
  return others;
}

std::string incident_text(const Report& findings, const Circumstances& circumstances) {
  const Incident& incident = findings.incident;
  const std::vector<Tree> trees = trees_of(findings);
  std::string text = formatted(
      "{}  {}  Linux {}\n{} {} {}{}\n\n{}", incident.started, incident.host, incident.kernel,
      plural(incident.victims, "task"), incident.is_storm ? "lost time to a storm of short waits" : "stalled",
      incident.repeats > 1 ? formatted("{} times in {}, for up to {}", incident.repeats,
                                       format_time(findings.duration_ns), format_time(incident.longest_ns))
                           : "for " + format_time(findings.duration_ns),
      incident.is_ongoing ? ", and it had not ended when this was saved" : "",
      locks_text(findings, trees, circumstances));
  for (const Stuck* stuck : other_stuck(findings, trees)) {
    text +=
        formatted("{}  waited {} in {}\n{}\n", stuck->chain.links.front().awaited_text(),
                  format_time(stuck->chain.wait_ns), plural(stuck->chain.victims, "wait"), tree_text(*stuck));
  }
  return text + summary_and_remedy(findings);
}

struct BlameText {
  std::string text;
  std::optional<Chain> cause;
};

BlameText blame_text(const Report& findings, const Circumstances& circumstances) {
  const std::vector<Tree> trees = trees_of(findings);
  const bool is_about_locks =
      !findings.locks.empty() && !is_negligible(findings.locks.front(), findings, circumstances);
  std::string text = locks_text(findings, trees, circumstances);
  std::string next = next_command(findings, circumstances);
  std::optional<Chain> cause = is_about_locks ? trees.front().chain : std::nullopt;
  const std::vector<const Stuck*> stuck = other_stuck(findings, trees);
  if (findings.times) {
    const SleepText sleeps(*findings.times, findings.duration_ns, circumstances);
    const std::optional<Chain> stall = sleeps.main_chain();
    // A wait for a lock is never idle, and is often what a longer wait for a peer or a child comes down to.
    const bool are_locks_first = is_about_locks && (circumstances.is_narrowed || !stall ||
                                                    stall->links.front().cause == Cause::child ||
                                                    stall->wait_ns < 4 * findings.locks.front().wait_ns);
    const std::string more = sleeps.text(are_locks_first);
    if (are_locks_first && !more.empty() && !text.ends_with("\n\n")) text += "\n";
    if (!is_about_locks && stall && findings.lock_count == 0 && !circumstances.is_narrowed) text.clear();
    text = times_text(*findings.times, findings.duration_ns, circumstances) +
           (are_locks_first ? text + more : more + text);
    if (!are_locks_first && stall && (stall->holder() || stuck.empty())) cause = stall;
    if (!are_locks_first && stall) next.clear();
    if (next.empty() && !is_about_locks) next = sleeps.next_command();
  }
  if (!next.empty()) text += formatted("next: {}\n", next);
  if (cause) text += cause_and_remedy(*cause);
  if (!stuck.empty())
    text += formatted("{}at the end, {}", text.ends_with("\n\n") ? "" : "\n", text_of(stuck));
  return {std::move(text), std::move(cause)};
}

}  // namespace

std::optional<Chain> chain_of_cause(const Report& findings) {
  if (findings.command == Report::Command::watch) {
    const Chain* chain = findings.chain_to_root();
    const bool is_it = chain && name_of(chain->cause().cause) == findings.incident.cause;
    return is_it ? std::optional(*chain) : std::nullopt;
  }
  if (findings.command == Report::Command::blame) {
    const Circumstances circumstances{.is_narrowed = findings.long_waits.has_value(), .is_saved = true};
    if (std::optional<Chain> cause = blame_text(findings, circumstances).cause) return cause;
  }
  const auto stuck =
      std::ranges::find(findings.stuck, false, [](const Stuck& each) { return each.chain.may_be_idle; });
  return stuck != findings.stuck.end() ? std::optional(stuck->chain) : std::nullopt;
}

std::string summary_and_remedy(const Report& incident) {
  const std::optional<Chain> chain = chain_of_cause(incident);
  return formatted("cause: {}\n{}", incident.incident.summary, chain ? remedy_line(*chain) : "");
}

std::string text_of(const Report& findings, const Circumstances& circumstances) {
  if (findings.command == Report::Command::watch) return incident_text(findings, circumstances);
  if (findings.command == Report::Command::why)
    return findings.stuck.empty() ? "no task was found stuck\n" : text_of(pointers_to(findings.stuck));
  std::string text;
  for (const LongWaitBlame& wait : findings.long_waits.value_or(std::vector<LongWaitBlame>{}))
    text += text_of(wait, circumstances);
  return text + blame_text(findings, circumstances).text;
}

std::string text_of(const LongWaitBlame& wait, const Circumstances& circumstances) {
  const LockBlame& lock = wait.blame;
  const LockText parts(lock, circumstances);
  const Task& victim = lock.victims.at(0).task;
  return formatted("at {:.3f} s  {}[{}] {} {} for {}{}\n{}\n", wait.ended_ns / 1e9, printable(victim.comm),
                   victim.pid, lock.unfinished_waits > 0 ? "still waits, after" : "waited",
                   format_time(lock.wait_ns), parts.title(), after_comma(parts.requests()), parts.holders());
}

}  // namespace lockfilter::stalls
