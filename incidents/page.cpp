#include <incidents_page.hpp>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "incidents/views.hpp"

namespace lockfilter::incidents {
namespace {

using PageData = nlohmann::ordered_json;

std::optional<report::State> state_named(const std::string& name) {
  const auto* found = std::ranges::find(perfdata::state_names, name);
  if (found == std::end(perfdata::state_names)) return std::nullopt;
  return static_cast<report::State>(found - std::begin(perfdata::state_names));
}

PageData flame_graph_of(const Saved& incident) {
  using Origin = report::FlameGraph::Origin;
  report::FlameGraph graph;
  for (const Saved::Object& object : incident.objects) {
    for (const Saved::Path& path : object.paths)
      graph.add(steps_of(object, path), state_named(path.links.back().state), path.ns);
    for (const auto& [name, ns] : {std::pair("handoff", object.handoff_ns), {"unknown", object.unknown_ns}}) {
      if (ns > 0) graph.add({{object.label, Origin::key}, {name, Origin::key}}, std::nullopt, ns);
    }
  }
  return PageData::parse(concat("{\"isTime\":true,", graph.json_members(), "}"));
}

PageData data_of(const Saved& incident) {
  PageData lanes = PageData::array();
  for (const Saved::Lane& lane : incident.lanes) {
    PageData stretches = PageData::array();
    for (const auto& [begin, end, state] : lane.stretches) stretches.push_back({begin, end, state});
    const std::uint32_t id = lane.task.tid != 0 ? lane.task.tid : lane.task.pid;
    lanes.push_back({{"name", hedged(concat(lane.task.comm, "[", id, "]"), lane.is_guess)},
                     {"container", lane.task.container},
                     {"stretches", std::move(stretches)}});
  }
  return {{"started", incident.started},
          {"host", incident.host},
          {"kernel", incident.kernel},
          {"lockClass", incident.lock_class},
          {"root", hedged(incident.root, incident.root_is_guess)},
          {"cause", incident.cause},
          {"summary", incident.summary},
          {"isOngoing", incident.is_ongoing},
          {"duration", incident.duration_ns},
          {"victims", incident.victims},
          {"warnings", incident.warnings},
          {"lanes", std::move(lanes)},
          {"flameGraph", flame_graph_of(incident)}};
}

}  // namespace

std::string page_of(std::span<const Saved> incidents, const std::vector<std::string>& warnings) {
  PageData data{{"incidents", PageData::array()}, {"warnings", PageData::array()}};
  if (const std::string missing = missing_text(incidents); !missing.empty())
    data["warnings"].push_back(missing);
  for (const Saved& incident : incidents) data["incidents"].push_back(data_of(incident));
  for (const std::string& warning : warnings) data["warnings"].push_back(printable(warning));
  return report::filled_page(incidents_page, data.dump());
}

std::string folded(std::span<const Saved> incidents) {
  std::map<report::FlameGraph::Path, std::uint64_t> weights;
  for (const Saved& incident : incidents) {
    for (const Saved::Object& object : incident.objects) {
      for (const Saved::Path& path : object.paths) weights[steps_of(object, path)] += path.ns;
    }
  }
  return report::folded(weights);
}

}  // namespace lockfilter::incidents
