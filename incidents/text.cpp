#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "incidents/views.hpp"
#include "profile/report/formats.hpp"
#include "waits/chain_text.hpp"
#include "waits/text.hpp"

namespace lockfilter::incidents {
namespace {

using report::format_time;
using waits::plural;

std::string doubt_about(const Saved::Link& link) {
  std::vector<std::string_view> doubts;
  if (link.is_guess) doubts.emplace_back(link.is_suspect ? "a suspect" : "probably");
  if (link.task.tid == 0 && link.task.pid != 0) doubts.emplace_back("the thread is not known");
  return doubts.empty() ? "" : concat("  (", join(doubts, "; "), ")");
}

std::string cause_with_limit(const Saved::Link& link) {
  return concat(link.cause, link.cause_object.empty() ? "" : " ", link.cause_object,
                link.limit.empty() ? "" : concat(" (", link.limit, ")"));
}

std::string holders_text(const Saved::Object& object) {
  constexpr std::size_t most_rows = 16;
  std::vector<const report::Task*> tasks;
  for (const Saved::Path& path : object.paths) {
    for (const Saved::Link& link : path.links) tasks.push_back(&link.task);
  }
  const std::vector<std::string> who = report::rows_of(tasks);

  std::deque<report::Part> parts;
  report::Parts firsts;
  for (const Saved::Path& path : object.paths) {
    const report::Part** place = &firsts.emplace_back();
    for (const Saved::Link& link : path.links) {
      report::Part& part = parts.emplace_back(report::Part{who[parts.size()] + doubt_about(link),
                                                           link.operation,
                                                           cause_with_limit(link),
                                                           {link.kernel.begin(), link.kernel.end()},
                                                           {link.user.begin(), link.user.end()},
                                                           path.ns});
      *std::exchange(place, &part.next) = &part;
    }
  }
  std::vector<report::Branch> branches =
      report::by_task(firsts, {0.12 * object.wait_ns, waits::text_columns});
  if (object.handoff_ns > 0)
    branches.push_back({"handoff: the next holder had yet to run", object.handoff_ns});
  if (object.unknown_ns > 0) branches.push_back({"unknown", object.unknown_ns});
  return waits::tree_text(branches, {most_rows, object.wait_ns / 100});
}

std::string victims_text(const Saved::Object& object) {
  std::vector<std::string> rows;
  std::set<std::string> seen;
  for (std::string& row : report::rows_of(report::pointers_to(object.victims))) {
    if (seen.insert(row).second) rows.push_back(std::move(row));
  }
  return concat("  victims: ", first_few(rows, ", "), "\n");
}

std::size_t longest_path_of(const Saved::Object& object) {
  std::size_t longest = 0;
  for (const Saved::Path& path : object.paths) longest = std::max(longest, path.links.size());
  return longest;
}

}  // namespace

std::vector<Rank> ranking_of(std::span<const Saved> incidents) {
  std::map<std::tuple<std::string, std::string, std::string, bool>, Rank> ranks;
  for (const Saved& incident : incidents) {
    const std::string root = without_cpu(incident.root);
    Rank& rank = ranks
                     .try_emplace({incident.lock_class, root, incident.cause, incident.root_is_guess},
                                  Rank{incident.lock_class, root, incident.cause, incident.root_is_guess})
                     .first->second;
    ++rank.count;
    rank.total_ns += incident.duration_ns;
    rank.hosts.insert(incident.host);
    rank.latest = &incident;
    if (!rank.longest || incident.duration_ns > rank.longest->duration_ns) rank.longest = &incident;
  }
  std::vector<Rank> ranking;
  ranking.reserve(ranks.size());
  for (auto& [key, rank] : ranks) ranking.push_back(std::move(rank));
  std::ranges::stable_sort(ranking, std::greater{}, &Rank::total_ns);
  return ranking;
}

std::string missing_text(std::span<const Saved> incidents) {
  std::uint64_t dropped = 0, removed = 0;
  for (const Saved& incident : incidents) {
    dropped += incident.dropped_before;
    removed += incident.removed_before;
  }
  const auto more = [](std::uint64_t count) {
    return concat(count, count == 1 ? " more was" : " more were");
  };
  std::vector<std::string> parts;
  if (dropped > 0) parts.push_back(more(dropped) + " not saved, in storms");
  if (removed > 0) parts.push_back(more(removed) + " removed, to stay within --max-size");
  return join(parts, "; ");
}

std::string ranking_text(std::span<const Saved> incidents, std::size_t most_rows) {
  if (incidents.empty()) return "no incidents\n";
  std::set<std::string> hosts;
  for (const Saved& incident : incidents) hosts.insert(incident.host);
  const std::string missing = missing_text(incidents);
  const std::vector<Rank> ranking = ranking_of(incidents);
  std::string text = concat(plural(incidents.size(), "incident"), " on ",
                            hosts.size() == 1 ? *hosts.begin() : plural(hosts.size(), "host"), ", from ",
                            incidents.front().started, " to ", incidents.back().started,
                            missing.empty() ? "" : "; ", missing, "\n\n");

  std::vector<std::vector<std::string>> rows{
      {"stalled", "count", "longest", "class", "root", "cause", "hosts"}};
  for (const Rank& rank : std::span(ranking).first(std::min(ranking.size(), most_rows))) {
    rows.push_back({format_time(rank.total_ns), concat(rank.count), format_time(rank.longest->duration_ns),
                    rank.lock_class, rank.root.empty() ? "-" : hedged(rank.root, rank.root_is_guess),
                    rank.cause, first_few({rank.hosts.begin(), rank.hosts.end()}, ", ")});
  }
  text += report::table_text(rows);
  if (ranking.size() > most_rows)
    text += concat("and ", plural(ranking.size() - most_rows, "more row"), " (--top 0 shows all)\n");
  const Saved& worst = *ranking.front().longest;
  const std::string next = concat("next: lockfilter report -i ", printable(shell_word(worst.file)), "\n");
  return concat(text, "\n", worst.is_whole_file ? next : "", "cause: ", worst.summary, "\n");
}

std::string text_of(const Saved& incident) {
  std::string text =
      fmt::format("{}  {}  Linux {}\n{} stalled for {}{}\n\n", incident.started, incident.host,
                  incident.kernel, plural(incident.victims, "task"), format_time(incident.duration_ns),
                  incident.is_ongoing ? ", and it had not ended when this was saved" : "");
  std::vector<const Saved::Object*> objects = report::pointers_to(incident.objects);
  std::ranges::stable_sort(objects, std::greater{},
                           [](const Saved::Object* object) { return longest_path_of(*object); });
  const auto key_of = [](const Saved::Link& link) {
    return std::tuple(link.task.pid, link.task.tid, link.is_guess);
  };
  std::set<decltype(key_of({}))> shown;
  for (const Saved::Object* each : objects) {
    const Saved::Object& object = *each;
    // Its holders are in a chain above.
    const bool is_repeat = object.unknown_ns < object.wait_ns / 5 &&
                           std::ranges::all_of(object.paths, [&](const Saved::Path& path) {
                             return shown.contains(key_of(path.links.front()));
                           });
    for (const Saved::Path& path : object.paths) {
      for (const Saved::Link& link : path.links) shown.insert(key_of(link));
    }
    text +=
        concat(object.label, "  waited ", format_time(object.wait_ns), " in ", plural(object.waits, "wait"),
               "\n", is_repeat ? "  held as above\n" : holders_text(object), victims_text(object), "\n");
  }
  return concat(text, "cause: ", incident.summary, "\n");
}

}  // namespace lockfilter::incidents
