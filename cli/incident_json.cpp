#include "cli/incident_json.hpp"

#include <nlohmann/json.hpp>

#include "cli/blame_json.hpp"
#include "cli/chain_json.hpp"
#include "waits/chain_text.hpp"

namespace lockfilter::cli {
namespace {

Json root_json(const waits::Incident& incident) {
  if (incident.root() == nullptr) return nullptr;
  Json root = task_json(*incident.root());
  root["evidence"] =
      waits::name_of(incident.chain.has_guess() ? LF_BY_STACK : incident.chain.links.back().evidence);
  return root;
}

Json timeline_json(const waits::Incident& incident) {
  const auto offset = [&](std::uint64_t time) {
    return std::min(time - std::min(time, incident.began), incident.findings.duration_ns);
  };
  Json lanes = Json::array();
  for (const waits::Lane& lane : incident.lanes) {
    Json& states = lanes.emplace_back(task_json(lane.task))["states"] = Json::array();
    for (const auto& [begin, end, state] : lane.stretches)
      states.push_back({{"begin_ns", offset(begin)}, {"end_ns", offset(end)}, {"state", state}});
  }
  return lanes;
}

}  // namespace

Json incident_json(const waits::Incident& incident, const Provenance& provenance) {
  const waits::Link& cause = incident.chain.cause();
  Json json{{"id", provenance.id},
            {"started", provenance.started},
            {"host", printable(provenance.host)},
            {"kernel", printable(provenance.kernel)},
            {"ongoing", !incident.is_over},
            {"summary", cause_text(incident.chain)},
            {"class", printable(incident.lock_class())},
            {"root", root_json(incident)},
            {"cause", name_of(cause.cause)},
            {"cause_object", text_or_null(cause.cause_object)},
            {"victim_count", incident.victims},
            {"dropped_before", provenance.dropped_before},
            {"removed_before", 0}};  // incidents::Folder fills it in.
  json.update(blame_json(incident.findings));
  json["timeline"] = timeline_json(incident);
  return json;
}

Json ranking_json(std::span<const incidents::Saved> saved) {
  Json ranking = Json::array(), list = Json::array();
  for (const incidents::Rank& rank : ranking_of(saved)) {
    ranking.push_back({{"class", rank.lock_class},
                       {"root", text_or_null(rank.root)},
                       {"root_is_guess", rank.root_is_guess},
                       {"cause", rank.cause},
                       {"count", rank.count},
                       {"total_ns", rank.total_ns},
                       {"longest_ns", rank.longest->duration_ns},
                       {"hosts", rank.hosts},
                       {"latest", rank.latest->started},
                       {"longest_file", printable(rank.longest->file)}});
  }
  for (const incidents::Saved& each : saved) {
    list.push_back({{"file", printable(each.file)},
                    {"started", each.started},
                    {"host", each.host},
                    {"kernel", each.kernel},
                    {"duration_ns", each.duration_ns},
                    {"ongoing", each.is_ongoing},
                    {"victim_count", each.victims},
                    {"class", each.lock_class},
                    {"root", text_or_null(each.root)},
                    {"root_is_guess", each.root_is_guess},
                    {"cause", each.cause},
                    {"cause_object", text_or_null(each.cause_object)},
                    {"limit", text_or_null(each.limit)},
                    {"summary", each.summary}});
  }
  return {{"ranking", std::move(ranking)}, {"incidents", std::move(list)}};
}

}  // namespace lockfilter::cli
