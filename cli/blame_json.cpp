#include "cli/blame_json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace lockfilter::cli {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(printable(text)); }

Json task_json(const waits::Task& task) {
  return {{"comm", printable(task.comm)},
          {"pid", task.pid},
          {"tid", task.tid},
          {"cgroup", text_or_null(task.cgroup)}};
}

Json lock_json(const waits::LockBlame& lock) {
  Json holders = Json::array(), victims = Json::array();
  for (const waits::Holder& holder : lock.holders) {
    Json& entry = holders.emplace_back(task_json(holder.task));
    entry["state"] = name_of(holder.state);
    entry["waiting_for"] = holder.waiting_for ? Json(holder.waiting_for->text()) : Json();
    entry["evidence"] = waits::name_of(holder.evidence);
    entry["blamed_ns"] = holder.blamed_ns;
    entry["stack"] = Json::array();
    for (const waits::Frame& frame : holder.stack) entry["stack"].push_back(frame.function);
  }
  for (const waits::Victim& victim : lock.victims)
    victims.emplace_back(task_json(victim.task))["wait_ns"] = victim.wait_ns;
  return {{"name", lock.lock.text()},
          {"kind", to_string(lock.lock.id.kind)},
          {"address", hex(lock.lock.id.address)},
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
}

}  // namespace

Json blame_json(const waits::Findings& findings) {
  Json locks = Json::array();
  for (const waits::LockBlame& lock : findings.locks) locks.push_back(lock_json(lock));
  const waits::Losses& losses = findings.losses;
  return {{"duration_ns", findings.duration_ns},
          {"wait_ns", findings.wait_ns},
          {"lock_count", findings.lock_count},
          {"locks", std::move(locks)},
          {"losses",
           {{"untimed_waits", losses.untimed_waits},
            {"unsampled_waits", losses.unsampled_waits},
            {"lost_wait_ns", losses.lost_wait_ns},
            {"lost_samples", losses.lost_samples},
            {"missed", losses.missed_hooks}}}};
}

Json blame_json(const waits::LongWaitBlame& wait) {
  Json json{{"ended_ns", wait.ended_ns}};
  json.update(lock_json(wait.blame));
  return json;
}

}  // namespace lockfilter::cli
