#include <incidents_page.hpp>
#include <nlohmann/json.hpp>

#include "stalls/incidents/ranking.hpp"
#include "stalls/output/flame_graph.hpp"

namespace lockfilter::stalls::incidents {
namespace {

using PageData = nlohmann::ordered_json;

/// Whether it is only ever a suspect, or behind one.
bool is_guess(const Task& task, const Saved& saved) {
  if (saved.incident.root && saved.incident.root->is(task)) return saved.incident.root_is_guess();
  bool is_guessed = false;
  for (const Chain* chain : saved.chains()) {
    bool follows_guess = false;
    for (const Link& link : std::span(chain->links).subspan(1)) {
      follows_guess |= link.evidence == LF_BY_STACK;
      if (link.task.is(task) && !follows_guess) return false;
      is_guessed |= link.task.is(task);
    }
  }
  return is_guessed;
}

PageData data_of(const Saved& saved) {
  constexpr std::size_t max_lanes = 100;
  const Incident& incident = saved.incident;
  PageData lanes = PageData::array();
  for (const Lane& lane : std::span(incident.lanes).first(std::min(incident.lanes.size(), max_lanes))) {
    PageData stretches = PageData::array();
    for (const auto& [begin, end, state] : lane.stretches) stretches.push_back({begin, end, state});
    const std::uint32_t id = lane.task.tid != 0 ? lane.task.tid : lane.task.pid;
    lanes.push_back({{"name", hedged(formatted("{}[{}]", lane.task.comm, id), is_guess(lane.task, saved))},
                     {"container", lane.task.container},
                     {"stretches", std::move(stretches)}});
  }
  const Report* const report = &saved;
  return {{"started", incident.started},
          {"host", incident.host},
          {"kernel", incident.kernel},
          {"lockClass", incident.lock_class},
          {"root", hedged(saved.root(), incident.root_is_guess())},
          {"cause", incident.cause},
          {"summary", incident.summary},
          {"isOngoing", incident.is_ongoing},
          {"duration", saved.duration_ns},
          {"victims", incident.victims},
          {"warnings", saved.warnings},
          {"lanes", std::move(lanes)},
          {"flameGraph", flame_graph_of({&report, 1}).data(/*is_time=*/true)}};
}

}  // namespace

std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings) {
  PageData data{{"incidents", PageData::array()}, {"warnings", PageData::array()}};
  if (const std::string missing = missing_text(incidents); !missing.empty())
    data["warnings"].push_back(missing);
  for (const Saved& incident : incidents) data["incidents"].push_back(data_of(incident));
  for (const std::string& warning : warnings) data["warnings"].push_back(printable(warning));
  return report::filled_page(incidents_page, data);
}

}  // namespace lockfilter::stalls::incidents
