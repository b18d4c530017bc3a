#include "stalls/incidents/ranking.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/vectors.hpp"
#include "profile/report/formats.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/flame_graph.hpp"
#include "stalls/output/text.hpp"

namespace lockfilter::stalls::incidents {

using report::format_time;

std::vector<Rank> ranking_of(std::span<const Saved> incidents) {
  std::map<std::string, Rank> ranks;
  for (const Saved& each : incidents) {
    Rank& rank = ranks[each.incident.kind()];
    rank.count += each.incident.repeats;
    rank.total_ns += each.incident.stalled_ns;
    rank.hosts.insert(each.incident.host);
    rank.latest = &each;
    if (!rank.longest || each.incident.longest_ns > rank.longest->incident.longest_ns) rank.longest = &each;
  }
  std::vector<Rank> ranking = transformed(ranks, [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(ranking, std::greater{}, &Rank::total_ns);
  return ranking;
}

std::string missing_text(std::span<const Saved> incidents) {
  std::uint64_t dropped = 0, removed = 0;
  for (const Saved& each : incidents) {
    dropped += each.incident.dropped_before;
    removed += each.incident.removed_before;
  }
  const auto more = [](std::uint64_t count) {
    return formatted("{}{}", count, count == 1 ? " more was" : " more were");
  };
  std::vector<std::string> parts;
  if (dropped > 0) parts.push_back(more(dropped) + " not saved, in floods");
  if (removed > 0) parts.push_back(more(removed) + " removed, to stay within --max-size");
  return join(parts, "; ");
}

std::string ranking_text(std::span<const Saved> incidents, std::size_t max_rows) {
  if (incidents.empty()) return "no incidents\n";
  std::set<std::string> hosts;
  for (const Saved& each : incidents) hosts.insert(each.incident.host);
  const std::string missing = missing_text(incidents);
  const std::vector<Rank> ranking = ranking_of(incidents);
  std::string text = formatted("{} on {}, from {} to {}{}{}\n\n", plural(incidents.size(), "incident"),
                               hosts.size() == 1 ? *hosts.begin() : plural(hosts.size(), "host"),
                               incidents.front().incident.started, incidents.back().incident.started,
                               missing.empty() ? "" : "; ", missing);

  std::vector<std::vector<std::string>> rows{
      {"stalled", "count", "longest", "class", "root", "cause", "hosts"}};
  for (const Rank& rank : std::span(ranking).first(std::min(ranking.size(), max_rows))) {
    const Incident& incident = rank.longest->incident;
    rows.push_back({format_time(rank.total_ns), std::to_string(rank.count), format_time(incident.longest_ns),
                    incident.lock_class,
                    incident.root ? hedged(without_cpu(incident.root->comm), incident.root_is_guess()) : "-",
                    incident.cause, first_few({rank.hosts.begin(), rank.hosts.end()}, ", ")});
  }
  text += report::table_text(rows);
  if (ranking.size() > max_rows)
    text += formatted("and {} (--top 0 shows all)\n", plural(ranking.size() - max_rows, "more row"));
  const Saved& worst = *ranking.front().longest;
  const std::string next = formatted("next: lockfilter report -i {}\n", printable(shell_word(worst.file)));
  return formatted("{}\n{}{}", text, worst.is_whole_file ? next : "", summary_and_remedy(worst));
}

std::string ranking_json(std::span<const Saved> incidents, const std::vector<std::string>& warnings) {
  using Json = nlohmann::ordered_json;
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json{
      {"version", 1}, {"ranking", Json::array()}, {"incidents", Json::array()}, {"warnings", Json::array()}};
  for (const Rank& rank : ranking_of(incidents)) {
    const Incident& incident = rank.longest->incident;
    json["ranking"].push_back({{"class", incident.lock_class},
                               {"root", or_null(without_cpu(rank.longest->root()))},
                               {"root_is_guess", incident.root_is_guess()},
                               {"cause", incident.cause},
                               {"count", rank.count},
                               {"total_ns", rank.total_ns},
                               {"longest_ns", incident.longest_ns},
                               {"hosts", rank.hosts},
                               {"latest", rank.latest->incident.started},
                               {"longest_file", printable(rank.longest->file)}});
  }
  for (const Saved& each : incidents) {
    const Incident& incident = each.incident;
    const Chain* chain = each.chain_to_root();
    json["incidents"].push_back({{"file", printable(each.file)},
                                 {"started", incident.started},
                                 {"host", incident.host},
                                 {"kernel", incident.kernel},
                                 {"duration_ns", each.duration_ns},
                                 {"ongoing", incident.is_ongoing},
                                 {"trigger", trigger_names[incident.is_storm ? 1 : 0]},
                                 {"repeats", incident.repeats},
                                 {"victim_count", incident.victims},
                                 {"class", incident.lock_class},
                                 {"root", or_null(each.root())},
                                 {"root_is_guess", incident.root_is_guess()},
                                 {"cause", incident.cause},
                                 {"cause_object", or_null(incident.cause_object)},
                                 {"limit", or_null(chain ? chain->cause().limit.value : "")},
                                 {"summary", incident.summary}});
  }
  for (const std::string& warning : warnings) json["warnings"].push_back(printable(warning));
  return json.dump(2) + '\n';
}

}  // namespace lockfilter::stalls::incidents
