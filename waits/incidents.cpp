#include "waits/incidents.hpp"

#include <algorithm>
#include <set>

#include "waits/trees.hpp"

namespace lockfilter::waits {
namespace {

constexpr std::uint64_t second_ns = 1'000'000'000;
constexpr std::size_t most_waits_in_an_incident = 20'000, most_explanations = 32;
constexpr std::size_t most_victims_lanes = 4, most_holders_lanes = 16, most_stretches = 500;

bool has_same_root(const Explanation& one, const Explanation& other) {
  if (one.lock && other.lock && one.lock->lock.id.address == other.lock->lock.id.address) return true;
  const Link &cause = one.chain.cause(), &others_cause = other.chain.cause();
  const bool is_same_device = cause.cause != Cause::lock && cause.cause == others_cause.cause &&
                              !cause.cause_object.empty() && cause.cause_object == others_cause.cause_object;
  return is_same_device || waits::has_same_root(one.chain, other.chain) ||
         waits::has_same_root(other.chain, one.chain);
}

bool tells_more(const Explanation& one, const Explanation& other) {
  return std::pair(one.chain.links.size() > 1, one.sampled_ns) >
         std::pair(other.chain.links.size() > 1, other.sampled_ns);
}

Chain root_chain_of(const Findings& findings, const ExplainedWait& longest) {
  const std::vector<Tree> trees = trees_of(findings);
  if (!trees.empty() && trees.front().chain) return *trees.front().chain;
  return longest.explanation->chain;
}

std::vector<Lane> lanes_of(const std::vector<const ExplainedWait*>& longest_first, const Chain& chain) {
  std::vector<Lane> lanes;
  const auto add = [&](const Lane& more, std::size_t most_lanes) {
    const auto lane = std::ranges::find(lanes, more.task.tid, [](const Lane& each) { return each.task.tid; });
    if (lane != lanes.end()) {
      lane->stretches.insert(lane->stretches.end(), more.stretches.begin(), more.stretches.end());
    } else if (lanes.size() < most_lanes) {
      lanes.push_back(more);
    }
  };
  std::set<std::uint32_t> holders;
  for (const Link& link : std::span(chain.links).subspan(1)) holders.insert(link.task.tid);
  add({chain.links.front().task}, 1);
  for (const ExplainedWait* wait : longest_first) {
    if (!holders.contains(wait->victim.tid)) add({wait->victim}, most_victims_lanes);
  }
  for (const Link& link : chain.links) add({link.task}, most_victims_lanes + most_holders_lanes);

  std::set<const Explanation*> added;
  for (const ExplainedWait* wait : longest_first) {
    add({wait->victim, {{wait->began, wait->ended, wait->explanation->lock ? "waiting" : "sleeping"}}}, 0);
    if (!added.insert(wait->explanation.get()).second) continue;
    for (const Lane& lane : wait->explanation->holders) add(lane, most_victims_lanes + most_holders_lanes);
  }
  for (Lane& lane : lanes) {
    lane.stretches = joined(std::move(lane.stretches));
    lane.stretches.resize(std::min(lane.stretches.size(), most_stretches));
  }
  return lanes;
}

}  // namespace

std::string Incident::lock_class() const {
  const Link& victim = chain.links.front();
  if (!victim.waits_for) return "sleep";
  if (!victim.waits_for->lock) return victim.waits_for->kind;
  const NamedLock& lock = *victim.waits_for->lock;
  if (lock.id.process != 0) return "mmap_lock";
  // What follows a variable's name is an index, an offset or a CPU.
  if (!lock.static_name.empty()) return lock.static_name.substr(0, lock.static_name.find_first_of("[+@ "));
  return lock.object ? lock.object->lock_class : victim.waits_for->kind;
}

bool Incidents::belongs_in(const Group& group, const ExplainedWait& wait) const {
  const std::uint64_t gap = over_ns_ / 5;
  return (group.open_waits > 0 || wait.began <= group.ended + gap) && wait.ended + gap >= group.began &&
         std::ranges::any_of(group.explanations,
                             [&](const auto& known) { return has_same_root(*known, *wait.explanation); });
}

void Incidents::add(ExplainedWait wait) {
  const std::uint32_t tid = wait.victim.tid;
  if (const auto known = open_.find(tid); known != open_.end() && wait.began >= known->second.wait->ended)
    end(tid);
  if (const auto known = open_.find(tid); known != open_.end()) {
    const Place place = known->second;
    if (tells_more(*place.wait->explanation, *wait.explanation)) wait.explanation = place.wait->explanation;
    wait.began = std::min(wait.began, place.wait->began);
    *place.wait = wait;
    if (wait.is_over) end(tid);
    return note(place.group, wait);
  }

  auto group = std::ranges::find_if(groups_, [&](const Group& each) { return belongs_in(each, wait); });
  if (group == groups_.end()) group = groups_.emplace(groups_.end());
  if (group->waits.size() < most_waits_in_an_incident) {
    ExplainedWait& kept = group->waits.emplace_back(wait);
    // A storm of waits must not fill memory with explanations, so the later ones borrow an earlier one's.
    const auto lender = std::ranges::find_if(group->waits, [&](const ExplainedWait& each) {
      return each.explanation->lock && wait.explanation->lock &&
             each.explanation->lock->lock.id == wait.explanation->lock->lock.id;
    });
    if (group->waits.size() > most_explanations && lender != group->waits.end() &&
        !tells_more(*wait.explanation, *lender->explanation))
      kept.explanation = lender->explanation;
    if (!wait.is_over) {
      open_[tid] = {group, std::prev(group->waits.end())};
      ++group->open_waits;
    }
  } else if (wait.is_over) {
    ++group->losses.untimed_waits;
  }
  note(group, wait);
}

void Incidents::note(Groups::iterator group, const ExplainedWait& wait) {
  group->began = std::min(group->began, wait.began);
  group->ended = std::max(group->ended, wait.ended);
  if (std::ranges::count(group->explanations, wait.explanation) > 0) return;
  if (group->explanations.size() >= most_explanations) group->explanations.erase(group->explanations.begin());
  group->explanations.push_back(wait.explanation);

  // A root may come to light late, and show two incidents to be one. Two that have been saved stay apart.
  const auto same = std::ranges::find_if(groups_, [&](const Group& other) {
    return &other != &*group && (other.number == 0 || group->number == 0) && belongs_in(other, wait);
  });
  if (same != groups_.end()) same->number != 0 ? absorb(same, group) : absorb(group, same);
}

void Incidents::absorb(Groups::iterator group, Groups::iterator other) {
  for (auto& [tid, place] : open_) {
    if (place.group == other) place.group = group;
  }
  group->waits.splice(group->waits.end(), other->waits);
  group->open_waits += other->open_waits;
  group->began = std::min(group->began, other->began);
  group->ended = std::max(group->ended, other->ended);
  group->explanations.push_back(other->explanations.back());
  groups_.erase(other);
}

std::vector<std::uint32_t> Incidents::waiting() const {
  std::vector<std::uint32_t> tids;
  for (const auto& [tid, place] : open_) tids.push_back(tid);
  return tids;
}

void Incidents::extend(std::uint32_t tid, std::uint64_t now) {
  const Place& place = open_.at(tid);
  place.wait->ended = std::max(place.wait->ended, now);
  place.group->ended = std::max(place.group->ended, now);
}

void Incidents::end(std::uint32_t tid) {
  const auto known = open_.extract(tid);
  if (!known) return;
  known.mapped().wait->is_over = true;
  --known.mapped().group->open_waits;
}

void Incidents::add_losses(const Losses& losses) {
  for (Group& group : groups_) group.losses += losses;
}

Incident Incidents::version_of(Group& group, bool is_over) {
  std::vector<const ExplainedWait*> waits;
  std::set<std::uint32_t> victims;
  for (const ExplainedWait& wait : group.waits) {
    waits.push_back(&wait);
    victims.insert(wait.victim.tid);
  }
  std::ranges::stable_sort(waits, std::greater{}, &ExplainedWait::length);
  const bool is_first = group.number == 0;
  if (is_first) group.number = ++numbers_;

  Incident incident{group.number,   is_first,          is_over, group.began, waits.front()->length(),
                    victims.size(), findings_of(waits)};
  incident.findings.duration_ns = group.ended - group.began;
  incident.findings.losses = group.losses;
  incident.chain = root_chain_of(incident.findings, *waits.front());
  incident.lanes = lanes_of(waits, incident.chain);
  return incident;
}

std::vector<Incident> Incidents::take_due(std::uint64_t now, bool is_last_call) {
  std::vector<Incident> due;
  for (auto group = groups_.begin(); group != groups_.end();) {
    // A wait that began just before the end is known to be long only that much later.
    const bool is_over = group->open_waits == 0 && (is_last_call || now >= group->ended + over_ns_ * 3 / 2);
    const std::uint64_t length = group->ended - group->began;
    if (is_over || is_last_call || (length >= second_ns && now >= group->next_version)) {
      due.push_back(version_of(*group, is_over));
      group->next_version = now + std::clamp(length / 2, second_ns, 60 * second_ns);
    }
    group = is_over ? groups_.erase(group) : std::next(group);
  }
  return due;
}

}  // namespace lockfilter::waits
