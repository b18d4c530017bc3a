#include "stalls/incidents/stall.hpp"

#include <algorithm>
#include <set>

#include "stalls/model/root.hpp"
#include "stalls/model/trees.hpp"
#include "stalls/output/chain_text.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_victims_lanes = 4, max_holders_lanes = 16, max_stretches = 500;

/// A text that is equal for waits of one task, for one thing, with one root.
std::string key_of(const ExplainedWait& wait) {
  const Chain& chain = wait.explanation->chain;
  const Link& victim = chain.links.front();
  return formatted("{} {} {} {} {} {}{}{}{}", wait.victim.tid, wait.victim.started,
                   victim.awaited_lock() ? victim.awaited_lock()->id.address : 0,
                   chain.links.back().task.process_started, chain.has_guess(), wait.request.reads,
                   wait.request.operation, '\0', root_key(chain));
}

Chain root_chain_of(const Report& findings, const ExplainedWait& longest) {
  const std::vector<Tree> trees = trees_of(findings);
  if (!trees.empty() && trees.front().chain) return *trees.front().chain;
  return longest.explanation->chain;
}

std::vector<Lane> lanes_of(const std::vector<const ExplainedWait*>& longest_first, const Chain& chain) {
  std::vector<Lane> lanes;
  const auto add = [&](const Lane& more, std::size_t max_lanes) {
    const auto lane = std::ranges::find_if(lanes, [&](const Lane& each) { return each.task.is(more.task); });
    if (lane != lanes.end()) {
      lane->stretches.insert(lane->stretches.end(), more.stretches.begin(), more.stretches.end());
    } else if (lanes.size() < max_lanes) {
      lanes.push_back(more);
    }
  };
  std::set<std::pair<std::uint32_t, std::uint64_t>> holders;
  for (const Link& link : std::span(chain.links).subspan(1)) holders.insert(link.task.identity());
  add({chain.links.front().task}, 1);
  for (const ExplainedWait* wait : longest_first) {
    if (!holders.contains(wait->victim.identity())) add({wait->victim}, max_victims_lanes);
  }
  for (const Link& link : chain.links) add({link.task}, max_victims_lanes + max_holders_lanes);

  std::set<const Explanation*> added;
  for (const ExplainedWait* wait : longest_first) {
    if (!wait->sum)
      add({wait->victim, {{wait->began, wait->ended, wait->explanation->lock ? "waiting" : "sleeping"}}}, 0);
    if (!added.insert(wait->explanation.get()).second) continue;
    for (const Lane& lane : wait->explanation->holders) add(lane, max_victims_lanes + max_holders_lanes);
  }
  for (Lane& lane : lanes) {
    lane.stretches = joined(std::move(lane.stretches));
    lane.stretches.resize(std::min(lane.stretches.size(), max_stretches));
  }
  return lanes;
}

}  // namespace

void Stall::add_ended(ExplainedWait wait) {
  constexpr std::size_t kept_apart = 128, max_explained = 1000;
  if (waits.size() < kept_apart) return waits.push_back(std::move(wait));
  if (sums_.size() >= max_explained && !sums_.contains(key_of(wait)))
    wait.explanation = std::make_shared<const Explanation>(wait.explanation->without_holders());
  const std::string key = key_of(wait);
  const ExplainedWait::Sum more = wait.as_sum();
  if (const auto alike = sums_.find(key); alike != sums_.end()) {
    ExplainedWait& known = *alike->second;
    const ExplainedWait::Sum sum = known.as_sum();
    known.sum = {sum.count + more.count, sum.waited_ns + more.waited_ns,
                 std::max(sum.longest_ns, more.longest_ns)};
    known.ended = std::max(known.ended, wait.ended);
  } else if (waits.size() < max_waits) {
    sums_[key] = &waits.emplace_back(std::move(wait));
  } else {
    waits_left_out += more.count;
  }
}

void Stall::add(Stall later) {
  if (waits.empty()) waits.swap(later.waits);
  for (ExplainedWait& wait : later.waits) add_ended(std::move(wait));
  began = std::min(began, later.began);
  ended = std::max(ended, later.ended);
  waits_left_out += later.waits_left_out;
  losses += later.losses;
  constexpr std::size_t max_warnings = 20;
  for (std::string& warning : later.warnings) {
    if (warnings.size() < max_warnings) add_once(warnings, std::move(warning));
  }
}

std::pair<Report, Chain> incident_of(const std::vector<const Stall*>& stalls) {
  std::vector<const ExplainedWait*> waits;
  std::set<std::pair<std::uint32_t, std::uint64_t>> victims;
  std::uint64_t began = UINT64_MAX, ended = 0;
  for (const Stall* stall : stalls) {
    began = std::min(began, stall->began);
    ended = std::max(ended, stall->ended);
    for (const ExplainedWait& wait : stall->waits) {
      waits.push_back(&wait);
      victims.insert(wait.victim.identity());
    }
  }
  std::ranges::stable_sort(waits, std::greater{}, &ExplainedWait::length);

  Report report = report_of(waits);
  report.command = Report::Command::watch;
  report.duration_ns = ended - began;
  for (const Stall* stall : stalls) {
    report.losses += stall->losses;
    report.losses.untimed_waits += stall->waits_left_out;
    for (const std::string& warning : stall->warnings) add_once(report.warnings, warning);
  }
  Chain chain = root_chain_of(report, *waits.front());
  report.incident = {.lock_class = chain.links.front().awaited_class(),
                     .summary = cause_text(chain),
                     .cause = std::string(name_of(chain.cause().cause)),
                     .cause_object = chain.cause().cause_object,
                     .root = chain.holder() ? std::optional(chain.links.back().task) : std::nullopt,
                     .root_evidence = chain.has_guess() ? LF_BY_STACK : chain.links.back().evidence,
                     .victims = victims.size()};
  report.lanes = lanes_of(waits, chain);
  for (Lane& lane : report.lanes) lane.count_from(began, ended);
  return {std::move(report), std::move(chain)};
}

}  // namespace lockfilter::stalls
