#include "stalls/incidents/duplicates.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace lockfilter::stalls::incidents {
namespace {

/// An incident, with what two runs of watch would agree on.
struct Stall {
  explicit Stall(Saved given) : saved(std::move(given)), id(parse_id(saved.incident.id)) {
    begin_ns = saved.started_at.time_since_epoch().count();
    end_ns = begin_ns + saved.duration_ns;
    for (const LockBlame& lock : saved.locks) {
      for (const Victim& victim : lock.victims) victims.insert(victim.task.tid);
    }
    for (const Stuck& stuck : saved.stuck) victims.insert(stuck.chain.links.front().task.tid);
    // That is every task outside watch's PID namespace.
    victims.erase(0);
    if (const auto& root = saved.incident.root; root && root->pid != 0)
      roots.emplace(root->pid, root->tid, saved.incident.lock_class);
  }

  Saved saved;
  std::optional<IdParts> id;
  std::uint64_t begin_ns = 0, end_ns = 0;
  std::set<std::uint32_t> victims;
  /// Each with the class that it held.
  std::set<std::tuple<std::uint32_t, std::uint32_t, std::string>> roots;
};

bool is_same_stall(const Stall& one, const Stall& other) {
  if (!one.id || !other.id || one.id->run == other.id->run) return false;
  const std::uint64_t begin_ns = std::max(one.begin_ns, other.begin_ns),
                      end_ns = std::min(one.end_ns, other.end_ns);
  if (end_ns < begin_ns + std::min(one.saved.duration_ns, other.saved.duration_ns) / 2) return false;
  const auto meet = [](const auto& some, const auto& others) {
    return std::ranges::any_of(some, [&](const auto& each) { return others.contains(each); });
  };
  // With -p or -G, each run may see other victims of one holder.
  return meet(one.victims, other.victims) || meet(one.roots, other.roots);
}

/// The longer, unless only the other names a root and is not far shorter.
bool tells_more(const Saved& one, const Saved& other) {
  const auto worth = [](const Saved& incident) {
    return incident.duration_ns / (incident.root().empty() ? 2 : 1);
  };
  return worth(one) > worth(other);
}

void merge(Stall& kept, Stall again) {
  if (tells_more(again.saved, kept.saved)) std::swap(kept, again);
  kept.victims.merge(again.victims);
  kept.roots.merge(again.roots);
  // Both runs may have lost the same stalls.
  for (const auto count : {&Incident::dropped_before, &Incident::removed_before})
    kept.saved.incident.*count = std::max(kept.saved.incident.*count, again.saved.incident.*count);
}

}  // namespace

std::vector<Saved> without_duplicates(std::vector<Saved> incidents) {
  std::map<std::pair<WallTime, std::string>, Saved> latest_versions;
  for (Saved& each : incidents) {
    Saved& known = latest_versions[{each.started_at, each.incident.id}];
    if (std::pair(each.duration_ns, !each.incident.is_ongoing) >=
            std::pair(known.duration_ns, !known.incident.is_ongoing) ||
        known.incident.started.empty())
      known = std::move(each);
  }

  std::vector<Stall> kept;
  std::map<std::string, std::vector<std::size_t>> under_way;  // By host.
  for (auto& [key, incident] : latest_versions) {
    Stall stall(std::move(incident));
    std::vector<std::size_t>& open = under_way[stall.saved.incident.host];
    std::erase_if(open, [&](std::size_t i) { return kept[i].end_ns < stall.begin_ns; });
    const auto same =
        std::ranges::find_if(open, [&](std::size_t i) { return is_same_stall(kept[i], stall); });
    if (same == open.end()) {
      open.push_back(kept.size());
      kept.push_back(std::move(stall));
      continue;
    }
    merge(kept[*same], std::move(stall));
  }

  incidents.clear();
  for (Stall& stall : kept) incidents.push_back(std::move(stall.saved));
  std::ranges::stable_sort(incidents, {}, &Saved::started_at);
  return incidents;
}

}  // namespace lockfilter::stalls::incidents
