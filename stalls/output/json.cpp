#include "stalls/output/json.hpp"

#include "base/errors.hpp"
#include "stalls/output/codec.hpp"
#include "stalls/output/remedies.hpp"
#include "stalls/output/restore.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::uint64_t format_version = 1;

void task_keys(Codec& json, Task& task) {
  auto tid = task.one_of_threads == 0 ? std::optional(task.tid) : std::nullopt;
  json.text("comm", task.comm);
  json.count("pid", task.pid);
  json.count("tid", tid);
  json.text_or_null("cgroup", task.cgroup);
  json.text_or_null("container", task.container);
  if (json.reads()) restore_identity(task, tid);
}

void activity_keys(Codec& json, Activity& activity) {
  std::vector<std::string> functions;
  for (Frame& frame : std::exchange(activity.stack, {})) functions.push_back(std::move(frame.function));
  json.text_or_null("operation", activity.operation.name);
  json.text_or_null("detail", activity.operation.detail);
  json.choice("cause", activity.cause, report::cause_names);
  json.text_or_null("cause_object", activity.cause_object);
  json.texts("stack", functions);
  for (std::string& function : functions) activity.stack.push_back({0, std::move(function)});
}

void state_key(Codec& json, Link& link) {
  constexpr std::string_view stopped = "stopped";
  std::string state(link.is_stopped ? stopped : !json.reads() && link.has_state() ? name_of(link.state) : "");
  json.text_or_null("state", state);
  link.is_stopped = state == stopped;
  link.is_unseen = state.empty() && link.task.one_of_threads == 0;
  link.state = link.is_stopped || state.empty()
                   ? State::sleeping
                   : static_cast<State>(Codec::index_of("state", state, perfdata::state_names));
}

void users_key(Codec& json, const char* key, Users& users) {
  if (json.is_null(key, users.empty())) return;
  json.list(key, users, [](Codec& keys, User& user) {
    keys.text_or_null("comm", user.comm);
    keys.count("pid", user.pid);
    keys.text_or_null("cgroup", user.cgroup);
    keys.text_or_null("container", user.container);
    keys.text_or_null("file", user.file);
    keys.count("percent", user.percent);
  });
  std::uint64_t all = 0;
  for (const User& user : users) all += user.percent;
  if (all > 100) throw Codec::damaged("its users have more than 100%");
}

void readers_key(Codec& json, Link& link) {
  if (!json.is_null("last_of_readers", link.last_of_readers == 0))
    json.count("last_of_readers", link.last_of_readers);
}

void stack_keys(Codec& json, Link& link) {
  activity_keys(json, link);
  users_key(json, "users", link.users);
  if (!json.is_null("user_stack", link.user_stack.empty())) json.texts("user_stack", link.user_stack);
}

void suspects_keys(Codec& json, std::shared_ptr<const Suspects>& known) {
  Suspects suspects = known ? *known : Suspects{};
  auto count = known ? std::optional(suspects.count) : std::nullopt;
  if (!json.is_null("suspects", !known)) json.list("suspects", suspects.tasks, task_keys);
  json.count("suspect_count", count);
  json.count("holder_count", suspects.holders);
  suspects.count = count.value_or(0);
  if (count) known = std::make_shared<const Suspects>(std::move(suspects));
}

LockKind lock_kind(const std::string& name) {
  std::array<std::string_view, static_cast<int>(LockKind::runtime) + 1> names;
  for (std::size_t kind = 0; kind < names.size(); ++kind)
    names[kind] = to_string(static_cast<LockKind>(kind));
  return static_cast<LockKind>(Codec::index_of("kind", name, names));
}

void waits_for_keys(Codec& json, Link& link) {
  WaitsFor& what = link.waits_for ? *link.waits_for : link.waits_for.emplace();
  LockNames names = what.lock ? LockNames::of(*what.lock) : LockNames{};
  // The words for a lock follow from its names.
  if (what.lock) what.text = what.role = "";
  json.text_or_null("name", names.name);
  json.text_or_null("label", names.label);
  json.text("kind", what.kind);
  json.text_or_null("class", names.lock_class);
  json.text_or_null("object", what.object);
  json.text_or_null("description", what.text);
  json.text_or_null("role", what.role);
  suspects_keys(json, link.suspects);
  names.object = what.object;
  if (json.reads() && !names.name.empty()) what = WaitsFor::of(names.lock(lock_kind(what.kind), 0));
}

void chain_keys(Codec& json, Chain& chain) {
  Link reason = json.reads() ? Link{} : chain.cause();
  bool is_cycle = chain.is_cycle();
  auto cycle_length = is_cycle ? std::optional(chain.cycle_length) : std::nullopt;
  json.count("wait_ns", chain.wait_ns);
  json.count("victims", chain.victims);
  if (!json.reads() || json.has("may_be_idle")) json.flag("may_be_idle", chain.may_be_idle);
  json.flag("cycle", is_cycle);
  json.count("cycle_length", cycle_length);
  json.choice("cause", reason.cause, report::cause_names);
  json.text_or_null("cause_object", reason.cause_object);
  json.text_or_null("limit", reason.limit.value);
  json.text_or_null("limit_file", reason.limit.file);
  std::string advice = json.reads() ? "" : remedy_for(chain);  // It follows from the rest.
  json.text_or_null("advice", advice);
  json.count("omitted_links", chain.omitted_links);
  json.list("links", chain.links, [&](Codec& keys, Link& link) {
    task_keys(keys, link.task);
    state_key(keys, link);
    if (!keys.is_null("evidence", &link == chain.links.data()))
      keys.choice("evidence", link.evidence, evidence_names);
    keys.count("off_cpu_ns", link.off_cpu_ns);
    readers_key(keys, link);
    stack_keys(keys, link);
    keys.object("waits_for", !link.waits_for, [&](Codec& inner) { waits_for_keys(inner, link); });
  });
  if (!json.reads()) return;
  if (chain.links.empty()) throw Codec::damaged("a chain has no links");
  chain.cycle_length = is_cycle ? cycle_length.value_or(1) : 0;
  restore_words(chain, reason.limit);
}

void holder_keys(Codec& json, Holder& holder) {
  std::string awaited = holder.awaited_lock() ? holder.awaited_lock()->text() : "";
  holder.is_stopped = false;  // Only a link has that state.
  task_keys(json, holder.task);
  state_key(json, holder);
  json.text_or_null("waiting_for", awaited);
  json.choice("evidence", holder.evidence, evidence_names);
  json.count("blamed_ns", holder.blamed_ns);
  readers_key(json, holder);
  stack_keys(json, holder);
  if (!json.reads() || awaited.empty()) return;
  holder.waits_for = WaitsFor::of({.static_name = awaited});
  if (holder.cause == Cause::lock) holder.waits_for->text = holder.cause_object;
}

/// JSON has only a victim's longest request, and not how long that was.
void victim_keys(Codec& json, Victim& victim) {
  constexpr std::string_view modes[] = {"W", "R"};
  victim.requests.resize(1);
  task_keys(json, victim.task);
  json.count("wait_ns", victim.wait_ns);
  json.text_or_null("operation", victim.requests.front().operation);
  json.choice("mode", victim.requests.front().reads, modes);
}

void lock_keys(Codec& json, LockBlame& lock) {
  LockNames names = json.reads() ? LockNames{} : LockNames::of(lock.lock);
  std::string kind(to_string(lock.lock.kind())), address = hex(lock.lock.address());
  json.text("name", names.name);
  json.text("label", names.label);
  json.text_or_null("class", names.lock_class);
  json.text_or_null("object", names.object);
  json.text("kind", kind);
  json.text("address", address);
  json.text_or_null("slab_cache", lock.slab_cache);
  json.text_or_null("waited_in", lock.waited_in);
  json.flag("needs_tracking", lock.needs_tracking);
  json.count("waits", lock.waits);
  json.count("unfinished_waits", lock.unfinished_waits);
  json.count("samples", lock.samples);
  json.count("wait_ns", lock.wait_ns);
  json.count("longest_ns", lock.longest_ns);
  json.count("handoff_ns", lock.handoff_ns);
  json.count("unknown_ns", lock.unknown_ns);
  json.list("holders", lock.holders, holder_keys);
  json.list("victims", lock.victims, victim_keys);
  suspects_keys(json, lock.suspects);
  if (json.reads()) lock.lock = names.lock(lock_kind(kind), address_in(address));
}

void sleep_keys(Codec& json, Sleep& sleep) {
  json.count("ns", sleep.ns);
  if (json.is_null("comm", sleep.task.comm.empty())) {
    for (const char* key : {"pid", "tid", "cgroup", "container"}) json.is_null(key, true);
  } else {
    task_keys(json, sleep.task);
  }
  if (!json.is_null("idle", !sleep.is_idle))
    json.flag("idle", sleep.is_idle ? *sleep.is_idle : sleep.is_idle.emplace());
  if (!json.is_null("ended_by", sleep.ending == Ending::unknown))
    json.choice("ended_by", sleep.ending, ending_names);
  if (!json.is_null("longest_ns", sleep.longest_ns == 0)) json.count("longest_ns", sleep.longest_ns);
  sleep.state = State::sleeping;
  stack_keys(json, sleep);
  json.object("waits_for", !sleep.waits_for, [&](Codec& inner) { waits_for_keys(inner, sleep); });
  if (!json.reads() || json.has("wakers")) json.list("wakers", sleep.wakers, holder_keys);
}

/// One list has the hundred heaviest of all. Their order depends only on what is written of them, so that it
/// stays when they are read and written again.
void chains_key(Codec& json, Report& report) {
  constexpr std::size_t max_chains = 100;
  std::vector<const Chain*> all = report.chains();
  const auto rank = [](const Chain* chain) {
    std::string key = formatted("{}{}", name_of(chain->cause().cause), chain->cause().cause_object);
    for (const Link& link : chain->links) {
      key += formatted("{} {}{}{}{}", link.task.pid, link.task.tid, link.operation.name,
                       name_of(link.evidence), link.awaited_lock() ? link.awaited_lock()->text() : "");
    }
    return printable(key);
  };
  std::ranges::stable_sort(all, [&](const Chain* one, const Chain* other) {
    return one->wait_ns != other->wait_ns ? one->wait_ns > other->wait_ns : rank(one) < rank(other);
  });
  std::vector<Chain> chains;
  for (const Chain* chain : std::span(all).first(std::min(all.size(), max_chains))) chains.push_back(*chain);
  json.list("chains", chains, chain_keys);
  if (json.reads()) restore_chains(report, std::move(chains));
}

void long_wait_keys(Codec& json, LongWaitBlame& wait) {
  json.count("ended_ns", wait.ended_ns);
  lock_keys(json, wait.blame);
  if (wait.blame.victims.empty()) throw Codec::damaged("a wait has no victim");
  Report alone{.locks = {std::move(wait.blame)}};
  chains_key(json, alone);
  wait.blame = std::move(alone.locks.front());
}

void timeline_key(Codec& json, Report& report) {
  if (json.reads() && !json.has("timeline")) return;
  json.list("timeline", report.lanes, [](Codec& lane_keys, Lane& lane) {
    task_keys(lane_keys, lane.task);
    lane_keys.list("states", lane.stretches, [](Codec& keys, Stretch& stretch) {
      keys.count("begin_ns", stretch.begin);
      keys.count("end_ns", stretch.end);
      keys.text("state", stretch.state);
    });
  });
}

void wakes_key(Codec& json, Report& report) {
  if (json.is_null("wakes", !report.wake_ups)) return;
  json.list("wakes", report.wake_ups ? *report.wake_ups : report.wake_ups.emplace(),
            [](Codec& keys, WakeUp& wake_up) {
              keys.count("at_ns", wake_up.time);
              keys.count("from_tid", wake_up.from_tid);
              keys.count("to_tid", wake_up.to_tid);
            });
}

void blame_keys(Codec& json, Report& report) {
  json.count("duration_ns", report.duration_ns);
  json.count("wait_ns", report.wait_ns);
  json.count("lock_count", report.lock_count);
  json.list("locks", report.locks, lock_keys);
  json.object("time", !report.times, [&](Codec& keys) {
    Times& times = report.times ? *report.times : report.times.emplace();
    std::optional idle_ns = times.idle_ns;
    keys.count("running_ns", times.running_ns);
    keys.count("runnable_ns", times.runnable_ns);
    keys.count("lock_ns", times.lock_ns);
    keys.count("other_ns", times.other_ns);
    keys.count("idle_ns", idle_ns);
    times.idle_ns = idle_ns.value_or(0);
  });
  Users nobody;
  users_key(json, "cpu_users", report.times ? report.times->cpu_users : nobody);
  std::vector<Sleep> none;
  json.list("sleeps", report.times ? report.times->sleeps : none, sleep_keys);
  chains_key(json, report);
  json.object("losses", false, [&losses = report.losses](Codec& keys) {
    keys.count("untimed_waits", losses.untimed_waits);
    keys.count("unsampled_waits", losses.unsampled_waits);
    keys.count("lost_wait_ns", losses.lost_wait_ns);
    keys.count("lost_samples", losses.lost_samples);
    keys.count("missed", losses.missed_hooks);
    keys.count("unclocked_switches", losses.unclocked_switches);
  });
  if (json.has("long_waits")) report.long_waits.emplace();
  if (report.long_waits) json.list("long_waits", *report.long_waits, long_wait_keys);
  timeline_key(json, report);
}

void stuck_keys(Codec& json, Stuck& stuck) {
  chain_keys(json, stuck.chain);
  if (json.reads()) stuck = Stuck::behind(std::move(stuck.chain));
  json.list("waiters", stuck.longest_waiters, [](Codec& keys, Stuck::Waiter& waiter) {
    task_keys(keys, waiter.task);
    keys.count("off_cpu_ns", waiter.off_cpu_ns);
    keys.text_or_null("operation", waiter.operation);
  });
}

void incident_keys(Codec& json, Report& report) {
  Incident& incident = report.incident;
  std::optional removed_before = incident.removed_before;
  bool has_evidence = true;
  json.text("id", incident.id);
  json.text("started", incident.started);
  json.text("host", incident.host);
  json.text("kernel", incident.kernel);
  json.flag("ongoing", incident.is_ongoing);
  json.text("summary", incident.summary);
  json.text("class", incident.lock_class);
  json.object("root", !incident.root, [&](Codec& keys) {
    task_keys(keys, incident.root ? *incident.root : incident.root.emplace());
    has_evidence = !keys.is_null("evidence", false);
    if (has_evidence) keys.choice("evidence", incident.root_evidence, evidence_names);
  });
  json.text("cause", incident.cause);
  json.text_or_null("cause_object", incident.cause_object);
  json.count("victim_count", incident.victims);
  json.count("dropped_before", incident.dropped_before);
  json.count("removed_before", removed_before);
  incident.removed_before = removed_before.value_or(0);
  const bool is_one_stall = json.reads() && !json.has("repeats");  // As in 0.2.
  if (!is_one_stall) {
    json.choice("trigger", incident.is_storm, trigger_names);
    json.count("repeats", incident.repeats);
    json.count("stalled_ns", incident.stalled_ns);
    json.count("longest_stall_ns", incident.longest_ns);
  }
  blame_keys(json, report);
  if (is_one_stall) incident.stalled_ns = incident.longest_ns = report.duration_ns;
  if (!has_evidence) restore_root_evidence(report);
}

void report_keys(Codec& json, Report& report) {
  std::optional version = format_version;
  json.count("version", version);
  if (version.value_or(format_version) != format_version) {
    throw unsupported_error(
        formatted("its format has version {}, and this lockfilter reads {}", *version, format_version),
        "install a later release");
  }
  if (json.reads()) {
    if (!version || !json.has("chains"))
      throw usage_error("it is not a report", "watch saves those, and blame and why print them");
    using enum Report::Command;
    report.command = json.has("started") ? watch : json.has("locks") ? blame : why;
  }
  switch (report.command) {
    case Report::Command::blame: blame_keys(json, report); break;
    case Report::Command::why: json.list("chains", report.stuck, stuck_keys); break;
    case Report::Command::watch: incident_keys(json, report); break;
  }
  wakes_key(json, report);
  json.texts("warnings", report.warnings);
}

}  // namespace

std::string to_json(Report report) {
  Codec::Written document;
  Codec json(document);
  report_keys(json, report);
  return document.dump(2) + '\n';
}

Report from_json(std::string_view json) {
  try {
    const Codec::Read document = Codec::Read::parse(json);
    Codec codec(document);
    Report report;
    report_keys(codec, report);
    return report;
  } catch (const Codec::Read::parse_error& error) {
    throw Codec::damaged(formatted("its JSON is wrong at byte {}", error.byte));
  } catch (const Codec::Read::exception& error) {
    const std::string_view what = error.what();
    throw Codec::damaged(what.substr(what.find("] ") + 2));
  }
}

}  // namespace lockfilter::stalls
