#include "stalls/incidents/grouping.hpp"

#include <algorithm>

#include "base/vectors.hpp"
#include "stalls/model/root.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_explanations = 32, max_own_explanations = 1000;

bool is_same_lock(const Explanation& one, const Explanation& other) {
  if (!one.lock || !other.lock) return false;
  const NamedLock &lock = one.lock->lock, &others = other.lock->lock;
  return lock.object && others.object ? lock.identity() == others.identity()
                                      : lock.id.address == others.id.address;
}

bool has_same_holder(const Explanation& one, const Explanation& other) {
  const Task *holder = one.chain.holder(), *others = other.chain.holder();
  return holder && others ? holder->is(*others)
                          : one.chain.cause().cause == other.chain.cause().cause && holder == others;
}

bool has_same_root(const Explanation& one, const Explanation& other) {
  if (is_same_lock(one, other)) return true;
  const std::string resource = resource_key(one.chain.cause());
  return (!resource.empty() && resource == resource_key(other.chain.cause())) ||
         stalls::has_same_root(one.chain, other.chain) || stalls::has_same_root(other.chain, one.chain);
}

bool tells_more(const Explanation& one, const Explanation& other) {
  const auto worth = [](const Explanation& each) {
    const bool has_answer = each.chain.holder() || each.chain.links.front().has_no_holder();
    return std::tuple(has_answer, has_answer && !each.chain.has_guess(), each.sampled_ns);
  };
  return worth(one) > worth(other);
}

/// Completes the latest state of a wait with what was known of it.
void merge(ExplainedWait& wait, const ExplainedWait& known) {
  const Explanation &latest = *wait.explanation, &earlier = *known.explanation;
  // A hang can pass to another root long after its samples were taken.
  const bool is_outdated =
      latest.until > earlier.until + 2 * second_ns && latest.chain.holder() &&
      earlier.chain.cause().cause != Cause::owner_exited &&
      (!has_same_holder(earlier, latest) || !stalls::has_same_root(earlier.chain, latest.chain) ||
       earlier.chain.links.back().is_stopped != latest.chain.links.back().is_stopped);
  if (has_same_holder(earlier, latest)) {
    wait.seen_from = std::min(wait.seen_from, known.seen_from);
    wait.seen_until = std::max(wait.seen_until, known.seen_until);
  } else if (tells_more(earlier, latest) && !is_outdated) {
    std::tie(wait.seen_from, wait.seen_until) = std::tie(known.seen_from, known.seen_until);
  }
  if (tells_more(earlier, latest) && !is_outdated) wait.explanation = known.explanation;
  wait.began = std::min(wait.began, known.began);
}

/// Whether nothing but its one holder is named, so that it says the same of any time at which that one held.
bool names_one_holder(const Explanation& explanation) {
  return explanation.lock && explanation.chain.holder() &&
         std::ranges::all_of(explanation.lock->holders,
                             [&](const Holder& each) { return each.task.is(*explanation.chain.holder()); });
}

}  // namespace

bool Incidents::belongs_in(const Group& group, const ExplainedWait& wait) const {
  const std::uint64_t gap = gap_within_stall(over_ns_);
  const bool is_at_its_time =
      (group.open_waits > 0 || wait.began <= std::max(group.ended + gap, group.storm_until)) &&
      wait.ended + gap >= group.began;
  return is_at_its_time && ((wait.sum && group.in_storm.contains(wait.victim.identity())) ||
                            std::ranges::any_of(group.explanations, [&](const auto& known) {
                              return has_same_root(*known, *wait.explanation);
                            }));
}

Incidents::Groups::iterator Incidents::group_for(const ExplainedWait& wait) {
  const auto group = std::ranges::find_if(groups_, [&](const Group& each) { return belongs_in(each, wait); });
  return group != groups_.end() ? group : groups_.emplace(groups_.end());
}

void Incidents::add_to_storm(const ExplainedWait& sum) {
  const auto group = group_for(sum);
  group->storm_until = std::max(group->storm_until, sum.as_sum().next_by);
  if (group->in_storm.size() < Stall::max_waits) group->in_storm.insert(sum.victim.identity());
  group->add_ended(sum);
  note(group, sum);
}

void Incidents::add(ExplainedWait wait) {
  if (wait.sum) return add_to_storm(wait);
  const std::uint32_t tid = wait.victim.tid;
  if (const auto known = open_.find(tid);
      known != open_.end() &&
      (wait.began >= known->second.wait->ended || !wait.victim.is(known->second.wait->victim)))
    end(tid);
  if (const auto known = open_.find(tid); known != open_.end()) {
    const Place place = known->second;
    merge(wait, *place.wait);
    *place.wait = wait;
    if (wait.is_over) end(tid);
    return note(place.group, wait);
  }
  if (leave_out_counted_part(wait)) add_new(wait);
}

void Incidents::add_stand_in(ExplainedWait wait) {
  const auto known = open_.find(wait.victim.tid);
  if (known != open_.end() && (known->second.wait->began < wait.ended || !wait.is_over)) return;
  const std::pair whole(wait.began, wait.ended);
  if (leave_out_counted_part(wait)) add_new(wait);
  if (wait.is_over) ended_unseen_[wait.victim.identity()] = whole;
}

void Incidents::add_new(const ExplainedWait& wait) {
  const auto group = group_for(wait);
  if (group->waits.size() < Stall::max_waits) {
    keep(group, wait);
  } else if (wait.is_over) {
    ++group->waits_left_out;
  }
  note(group, wait);
}

/// Scans find only the sleep of a wait that began as a spin. The whole is reported once the hooks are
/// attached, which can be after its end. Returns whether any of it is left.
bool Incidents::leave_out_counted_part(ExplainedWait& wait) {
  const auto counted = ended_unseen_.find(wait.victim.identity());
  if (counted == ended_unseen_.end() || !wait.is_over) return true;
  const std::uint64_t began = std::max(counted->second.first, wait.began),
                      ended = std::min(counted->second.second, wait.ended);
  if (ended <= began) return true;
  if (wait.began < began) {
    wait.ended -= ended - began;
  } else {
    wait.began = ended;
  }
  return wait.length() >= gap_within_stall(over_ns_);
}

void Incidents::keep(Groups::iterator group, const ExplainedWait& wait) {
  ExplainedWait& kept = group->waits.emplace_back(wait);
  if (!wait.is_over) {
    open_[wait.victim.tid] = {group, std::prev(group->waits.end())};
    ++group->open_waits;
  }
  if (group->waits.size() <= max_explanations ||
      std::ranges::count(group->explanations, wait.explanation) > 0)
    return;

  // A flood of waits must not fill memory with explanations. One that names the same lock, holder and root
  // serves as well. Failing that, the later waits go without.
  const Explanation& own = *wait.explanation;
  const auto alike = std::ranges::find_if(group->waits, [&](const ExplainedWait& each) {
    const Explanation& other = *each.explanation;
    return is_same_lock(own, other) && has_same_holder(own, other) && names_one_holder(other) &&
           own.chain.links.back().task.is(other.chain.links.back().task) &&
           root_key(own.chain) == root_key(other.chain) && own.chain.has_guess() == other.chain.has_guess();
  });
  if (alike != group->waits.end() && alike->explanation != wait.explanation) {
    kept.explanation = alike->explanation;
  } else if (++group->own_explanations > max_own_explanations && wait.is_over) {
    kept.explanation = std::make_shared<const Explanation>(own.without_holders());
  }
}

void Incidents::note(Groups::iterator group, const ExplainedWait& wait) {
  group->began = std::min(group->began, wait.began);
  group->ended = std::max(group->ended, wait.ended);
  if (std::ranges::count(group->explanations, wait.explanation) > 0) return;
  if (group->explanations.size() >= max_explanations) group->explanations.erase(group->explanations.begin());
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
  group->storm_until = std::max(group->storm_until, other->storm_until);
  group->in_storm.merge(other->in_storm);
  group->began = std::min(group->began, other->began);
  group->ended = std::max(group->ended, other->ended);
  group->explanations.push_back(other->explanations.back());
  group->waits_left_out += other->waits_left_out;
  group->losses.raise_to(other->losses);
  for (std::string& warning : other->warnings) add_once(group->warnings, std::move(warning));
  groups_.erase(other);
}

std::vector<std::uint32_t> Incidents::waiting() const {
  return transformed(open_, [](const auto& entry) { return entry.first; });
}

void Incidents::extend(std::uint32_t tid, std::uint64_t now) {
  const Place& place = open_.at(tid);
  place.wait->ended = std::max(place.wait->ended, now);
  place.group->ended = std::max(place.group->ended, now);
}

void Incidents::end(std::uint32_t tid) {
  const auto known = open_.extract(tid);
  if (!known) return;
  ExplainedWait& wait = *known.mapped().wait;
  if (!std::exchange(wait.is_over, true)) ended_unseen_[wait.victim.identity()] = {wait.began, wait.ended};
  --known.mapped().group->open_waits;
}

void Incidents::add_losses(const Losses& losses) {
  for (Group& group : groups_) group.losses += losses;
}

void Incidents::add_warning(const std::string& warning) {
  constexpr std::size_t max_warnings = 20;
  for (Group& group : groups_) {
    if (group.warnings.size() < max_warnings) add_once(group.warnings, warning);
  }
}

std::vector<IncidentVersion> Incidents::take_due(std::uint64_t now, bool is_last_call) {
  std::erase_if(ended_unseen_, [&](const auto& entry) { return now > entry.second.second + 60 * second_ns; });
  std::vector<IncidentVersion> due;
  for (auto group = groups_.begin(); group != groups_.end();) {
    // A wait that began just before the end is known to be long only that much later.
    const bool is_over =
        group->open_waits == 0 &&
        (is_last_call || now >= std::max(group->ended + over_ns_ * 3 / 2, group->storm_until));
    const std::uint64_t length = group->ended - group->began;
    const bool is_due = is_over || is_last_call || (length >= second_ns && now >= group->next_version);
    if (is_due && group->number == 0) group->number = repeats_.begin(*group);
    if (is_over) {
      repeats_.end(group->number, std::move(*group));
    } else if (is_due) {
      due.push_back(repeats_.version_with(group->number, *group, now));
      group->next_version = now + std::clamp(length / 2, second_ns, 60 * second_ns);
    }
    group = is_over ? groups_.erase(group) : std::next(group);
  }
  std::ranges::move(repeats_.take_due(now, is_last_call), std::back_inserter(due));
  return due;
}

}  // namespace lockfilter::stalls
