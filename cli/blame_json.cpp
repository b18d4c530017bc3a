#include "cli/blame_json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/chain_json.hpp"

namespace lockfilter::cli {
namespace {

Json victim_json(const waits::Victim& victim) {
  const waits::Request& longest = victim.requests.front();
  Json json = task_json(victim.task);
  json.update(Json{{"wait_ns", victim.wait_ns},
                   {"operation", text_or_null(longest.operation)},
                   {"mode", longest.reads ? "R" : "W"}});
  return json;
}

Json times_json(const std::optional<waits::Times>& times) {
  Json json{{"time", nullptr}, {"sleeps", Json::array()}};
  if (!times) return json;
  json["time"] = {{"running_ns", times->running_ns},
                  {"runnable_ns", times->runnable_ns},
                  {"lock_ns", times->lock_ns},
                  {"other_ns", times->other_ns}};
  for (const waits::Sleep& sleep : times->sleeps)
    json["sleeps"].emplace_back(Json{{"ns", sleep.ns}}).update(activity_json(sleep));
  return json;
}

Json lock_json(const waits::LockBlame& lock) {
  Json holders = Json::array(), victims = Json::array();
  for (const waits::Holder& holder : lock.holders) {
    Json& entry = holders.emplace_back(task_json(holder.task));
    entry["state"] = holder.task.one_of_threads == 0 ? Json(name_of(holder.state)) : Json();
    entry["waiting_for"] =
        holder.waits_for && holder.waits_for->lock ? Json(holder.waits_for->lock->text()) : Json();
    entry["evidence"] = waits::name_of(holder.evidence);
    entry["blamed_ns"] = holder.blamed_ns;
    entry.update(activity_json(holder));
    entry["user_stack"] = holder.user_stack.empty() ? Json() : Json(holder.user_stack);
  }
  for (const waits::Victim& victim : lock.victims) victims.push_back(victim_json(victim));

  const waits::ObjectPtr& object = lock.lock.object;
  Json json{{"name", lock.lock.text()},
            {"label", lock.lock.label()},
            {"class", text_or_null(object ? object->lock_class : "")},
            {"object", text_or_null(object ? object->name : "")},
            {"kind", to_string(lock.lock.id.kind)},
            {"address", hex(lock.lock.address())},
            {"slab_cache", text_or_null(lock.slab_cache)},
            {"waited_in", text_or_null(lock.waited_in)},
            {"needs_tracking", lock.needs_tracking},
            {"waits", lock.waits},
            {"unfinished_waits", lock.unfinished_waits},
            {"samples", lock.samples},
            {"wait_ns", lock.wait_ns},
            {"longest_ns", lock.longest_ns},
            {"handoff_ns", lock.handoff_ns},
            {"unknown_ns", lock.unknown_ns},
            {"holders", std::move(holders)},
            {"victims", std::move(victims)}};
  json.update(suspects_json(lock.suspects.get()));
  return json;
}

/// The heaviest.
Json chains_json(std::span<const waits::LockBlame> locks, std::span<const waits::Root> stuck) {
  constexpr std::size_t most_chains = 100;
  std::multimap<std::uint64_t, waits::Chain, std::greater<>> ranking;
  const auto rank = [&](waits::Chain chain) {
    ranking.emplace(chain.wait_ns, std::move(chain));
    if (ranking.size() > most_chains) ranking.erase(std::prev(ranking.end()));
  };
  for (const waits::LockBlame& lock : locks) std::ranges::for_each(chains_of(lock), rank);
  for (const waits::Root& root : stuck) rank(root.chain);

  Json chains = Json::array();
  for (const auto& [wait_ns, chain] : ranking) chains.push_back(chain_json(chain));
  return chains;
}

}  // namespace

Json blame_json(const waits::Findings& findings) {
  Json locks = Json::array();
  for (const waits::LockBlame& lock : findings.locks) locks.push_back(lock_json(lock));
  const waits::Losses& losses = findings.losses;
  Json json{{"duration_ns", findings.duration_ns},
            {"wait_ns", findings.wait_ns},
            {"lock_count", findings.lock_count},
            {"locks", std::move(locks)},
            {"chains", chains_json(findings.locks, findings.stuck)},
            {"losses",
             {{"untimed_waits", losses.untimed_waits},
              {"unsampled_waits", losses.unsampled_waits},
              {"lost_wait_ns", losses.lost_wait_ns},
              {"lost_samples", losses.lost_samples},
              {"missed", losses.missed_hooks},
              {"unclocked_switches", losses.unclocked_switches}}}};
  json.update(times_json(findings.times));
  return json;
}

Json blame_json(const waits::LongWaitBlame& wait) {
  Json json{{"ended_ns", wait.ended_ns}};
  json.update(lock_json(wait.blame));
  json["chains"] = chains_json({&wait.blame, 1}, {});
  return json;
}

}  // namespace lockfilter::cli
