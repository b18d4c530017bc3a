// The data that incidents.js shows.
#include <incidents_page.hpp>
#include <nlohmann/json.hpp>

#include "base/vectors.hpp"
#include "stalls/incidents/ranking.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/flame_graph.hpp"
#include "stalls/output/remedies.hpp"
#include "stalls/output/text.hpp"
#include "stalls/output/timeline.hpp"

namespace lockfilter::stalls::incidents {
namespace {

using PageData = nlohmann::ordered_json;

std::string_view role_of(const Task& task, const Report& report, const std::optional<Chain>& main_chain) {
  const bool is_root = report.incident.root
                           ? report.incident.root->is(task)
                           : main_chain && main_chain->holder() && main_chain->links.back().task.is(task);
  if (is_root) return "root";
  for (const Chain* chain : report.chains()) {
    const auto holders = std::span(chain->links).subspan(1);
    if (std::ranges::any_of(holders, [&](const Link& link) { return link.task.is(task); })) return "holder";
  }
  // An incident lists only its heaviest chains, so a task that did anything but wait is a holder of another.
  const auto lane = std::ranges::find_if(report.lanes, [&](const Lane& each) { return each.task.is(task); });
  const auto runs = [](const Stretch& stretch) {
    return stretch.state != "waiting" && stretch.state != "sleeping";
  };
  return report.command == Report::Command::watch && std::ranges::any_of(lane->stretches, runs) ? "holder"
                                                                                                : "victim";
}

/// What every report has.
PageData story_of(const Report& report) {
  constexpr std::size_t max_lanes = 100;
  const std::optional<Chain> chain = chain_of_cause(report);
  const Lanes timeline = timeline_of(report);
  PageData lanes = PageData::array();
  for (const Lane& lane : std::span(timeline.lanes).first(std::min(timeline.lanes.size(), max_lanes))) {
    PageData stretches = PageData::array();
    for (const auto& [begin, end, state] : lane.stretches) stretches.push_back({begin, end, state});
    const std::uint32_t id = lane.task.tid != 0 ? lane.task.tid : lane.task.pid;
    lanes.push_back(
        {{"name", hedged(formatted("{}[{}]", printable(lane.task.comm), id), is_guess(lane.task, report))},
         {"container", printable(lane.task.container)},
         {"role", role_of(lane.task, report, chain)},
         {"stretches", std::move(stretches)}});
  }
  const Report* const only = &report;
  return {{"summary", report.command == Report::Command::watch ? report.incident.summary
                      : chain                                  ? printable(cause_text(*chain))
                                                               : "No stall was found"},
          {"remedy", chain ? remedy_for(*chain) : ""},
          {"duration", timeline.duration_ns},
          {"lanes", std::move(lanes)},
          {"flameGraph", flame_graph_of({&only, 1}).data(/*is_time=*/true)}};
}

std::string root_name_of(const Saved& saved) { return hedged(saved.root(), saved.incident.root_is_guess()); }

PageData data_of(const Saved& saved, std::size_t rank) {
  const Incident& incident = saved.incident;
  PageData data{{"id", incident.id},
                {"file", printable(saved.file)},
                {"rank", rank},
                {"started", incident.started},
                {"host", incident.host},
                {"kernel", incident.kernel},
                {"lockClass", incident.lock_class},
                {"root", root_name_of(saved)},
                {"cause", incident.cause},
                {"isOngoing", incident.is_ongoing},
                {"isStorm", incident.is_storm},
                {"repeats", incident.repeats},
                {"stalled", incident.stalled_ns},
                {"victims", incident.victims},
                {"warnings", saved.warnings}};
  data.update(story_of(saved));
  return data;
}

}  // namespace

std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings) {
  PageData data{{"ranking", PageData::array()},
                {"incidents", PageData::array()},
                {"warnings", transformed(warnings, printable)}};
  if (const std::string missing = missing_text(incidents); !missing.empty())
    data["warnings"].push_back(missing);
  std::map<std::string, std::size_t> ranks;
  for (const Rank& rank : ranking_of(incidents)) {
    const Incident& incident = rank.longest->incident;
    ranks.emplace(incident.kind(), ranks.size());
    data["ranking"].push_back({{"stalled", rank.total_ns},
                               {"count", rank.count},
                               {"longest", incident.longest_ns},
                               {"lockClass", incident.lock_class},
                               {"root", hedged(without_cpu(rank.longest->root()), incident.root_is_guess())},
                               {"cause", incident.cause},
                               {"hosts", rank.hosts.size()}});
  }
  for (const Saved& each : incidents)
    data["incidents"].push_back(data_of(each, ranks.at(each.incident.kind())));
  return report::filled_page(incidents_page, data);
}

std::string page_of(const Report& answer, const std::vector<std::string>& warnings) {
  PageData story = story_of(answer);
  story["command"] = answer.command == Report::Command::why ? "why" : "blame";
  return report::filled_page(incidents_page,
                             {{"answer", std::move(story)}, {"warnings", transformed(warnings, printable)}});
}

}  // namespace lockfilter::stalls::incidents
