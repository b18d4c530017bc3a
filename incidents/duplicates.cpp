#include "incidents/duplicates.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace lockfilter::incidents {
namespace {

/// What two runs of watch would agree on.
struct Sighting {
  explicit Sighting(Saved saved) : incident(std::move(saved)), id(parse_id(incident.id)) {
    begin_ns = incident.started_at.time_since_epoch().count();
    end_ns = begin_ns + incident.duration_ns;
    for (const Saved::Object& object : incident.objects) {
      for (const report::Task& victim : object.victims) victims.insert(victim.tid);
    }
    // That is every task outside watch's PID namespace.
    victims.erase(0);
    if (incident.root_pid != 0) roots.emplace(incident.root_pid, incident.root_tid, incident.lock_class);
  }

  Saved incident;
  std::optional<IdParts> id;
  std::uint64_t begin_ns = 0, end_ns = 0;
  std::set<std::uint32_t> victims;
  std::set<std::tuple<std::uint32_t, std::uint32_t, std::string>>
      roots;  ///< Each with the class that it held.
};

bool is_same_stall(const Sighting& one, const Sighting& other) {
  if (!one.id || !other.id || one.id->run == other.id->run) return false;
  const std::uint64_t begin_ns = std::max(one.begin_ns, other.begin_ns),
                      end_ns = std::min(one.end_ns, other.end_ns);
  if (end_ns < begin_ns + std::min(one.incident.duration_ns, other.incident.duration_ns) / 2) return false;
  const auto meet = [](const auto& some, const auto& others) {
    return std::ranges::any_of(some, [&](const auto& each) { return others.contains(each); });
  };
  // With -p or -G, each run may see other victims of one holder.
  return meet(one.victims, other.victims) || meet(one.roots, other.roots);
}

/// The longer, unless only the other names a root and is not far shorter.
bool tells_more(const Saved& one, const Saved& other) {
  const auto worth = [](const Saved& incident) {
    return incident.duration_ns / (incident.root.empty() ? 2 : 1);
  };
  return worth(one) > worth(other);
}

void merge(Sighting& kept, Sighting again) {
  if (tells_more(again.incident, kept.incident)) std::swap(kept, again);
  kept.victims.merge(again.victims);
  kept.roots.merge(again.roots);
  // Both runs may have lost the same stalls.
  for (const auto count : {&Saved::dropped_before, &Saved::removed_before})
    kept.incident.*count = std::max(kept.incident.*count, again.incident.*count);
}

}  // namespace

std::vector<Saved> without_duplicates(std::vector<Saved> incidents) {
  std::map<std::pair<WallTime, std::string>, Saved> latest_versions;
  for (Saved& incident : incidents) {
    Saved& known = latest_versions[{incident.started_at, incident.id}];
    if (std::pair(incident.duration_ns, !incident.is_ongoing) >=
            std::pair(known.duration_ns, !known.is_ongoing) ||
        known.started.empty())
      known = std::move(incident);
  }

  std::vector<Sighting> kept;
  std::map<std::string, std::vector<std::size_t>> under_way;  // By host.
  for (auto& [key, incident] : latest_versions) {
    Sighting sighting(std::move(incident));
    std::vector<std::size_t>& open = under_way[sighting.incident.host];
    std::erase_if(open, [&](std::size_t i) { return kept[i].end_ns < sighting.begin_ns; });
    const auto same =
        std::ranges::find_if(open, [&](std::size_t i) { return is_same_stall(kept[i], sighting); });
    if (same == open.end()) {
      open.push_back(kept.size());
      kept.push_back(std::move(sighting));
      continue;
    }
    merge(kept[*same], std::move(sighting));
  }

  incidents.clear();
  for (Sighting& sighting : kept) incidents.push_back(std::move(sighting.incident));
  std::ranges::stable_sort(incidents, {}, &Saved::started_at);
  return incidents;
}

}  // namespace lockfilter::incidents
