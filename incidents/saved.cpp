#include "incidents/saved.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "lockfilter/error.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::incidents {
namespace {

// Not ordered_json, which finds a key by going through all of them.
using Document = nlohmann::json;

// Several times what watch saves. The printers recurse over links and frames.
constexpr std::size_t most_links = 256, most_frames = 1024, most_in_a_list = 10'000;

std::string text_in(const Document& object, const char* key) {
  const Document& value = object.at(key);
  return value.is_null() ? "" : printable(value.get_ref<const std::string&>());
}

std::uint64_t number_in(const Document& object, const char* key) {
  const Document& value = object.at(key);
  if (!value.is_number_unsigned())
    throw Error(ErrorKind::usage, concat("it is damaged: its ", key, " is not a count"));
  return value.get<std::uint64_t>();
}

/// For one that may be null, or that earlier releases lack.
bool has(const Document& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null();
}

const Document::array_t& list_in(const Document& object, const char* key, std::size_t most = most_in_a_list) {
  const auto& list = object.at(key).get_ref<const Document::array_t&>();
  if (list.size() > most)
    throw Error(ErrorKind::usage,
                concat("its \"", key, "\" has ", list.size(), " entries, and the limit is ", most));
  return list;
}

std::vector<std::string> texts_in(const Document& object, const char* key) {
  std::vector<std::string> texts;
  if (object.at(key).is_null()) return texts;
  for (const Document& text : list_in(object, key, most_frames))
    texts.push_back(printable(text.get_ref<const std::string&>()));
  return texts;
}

/// For a text that is repeated with each of many stacks.
std::string label_sized(std::string text) { return report::shortened(std::move(text), 1024); }

report::Task task_in(const Document& json) {
  report::Task task{text_in(json, "comm"), static_cast<std::uint32_t>(number_in(json, "pid")),
                    static_cast<std::uint32_t>(has(json, "tid") ? number_in(json, "tid") : 0)};
  task.cgroup = text_in(json, "cgroup");
  task.container = text_in(json, "container");
  task.process_comm = task.comm;
  return task;
}

/// For a holder too, which has the same keys but for what it waits for.
Saved::Link link_in(const Document& json) {
  Saved::Link link{task_in(json), text_in(json, "state"), text_in(json, "operation"), text_in(json, "cause"),
                   text_in(json, "cause_object")};
  link.is_guess = link.is_suspect = text_in(json, "evidence") == "stack";
  link.kernel = texts_in(json, "stack");
  link.user = texts_in(json, "user_stack");
  if (has(json, "waits_for")) link.waits_for = text_in(json.at("waits_for"), "name");
  return link;
}

Saved::Path chain_in(const Document& json) {
  Saved::Path chain{.ns = number_in(json, "wait_ns")};
  for (const Document& each : list_in(json, "links", most_links)) {
    Saved::Link link = link_in(each);
    link.is_guess |= !chain.links.empty() && chain.links.back().is_guess;
    chain.links.push_back(std::move(link));
  }
  if (chain.links.empty()) throw Error(ErrorKind::usage, "it is damaged: a chain has no links");
  if (has(json, "limit")) chain.links.back().limit = label_sized(text_in(json, "limit"));
  return chain;
}

std::string label_in(const Document& json) {
  const std::string label = text_in(json, "label"), object = text_in(json, "object");
  const std::string name = label.empty() ? text_in(json, "kind") : label;
  const bool needs_object = !object.empty() && (label.empty() || label == text_in(json, "class"));
  return label_sized(needs_object ? concat(name, " of ", object) : name);
}

/// Its holders have each stack apart, and the `chains` that start at it tell who those waited for in turn.
Saved::Object lock_in(const Document& json, const std::vector<Saved::Path>& chains) {
  Saved::Object lock{label_in(json),           text_in(json, "name"),         number_in(json, "wait_ns"),
                     number_in(json, "waits"), number_in(json, "handoff_ns"), number_in(json, "unknown_ns")};
  for (const Document& victim : list_in(json, "victims")) lock.victims.push_back(task_in(victim));
  const auto key_of = [](const Saved::Link& link) {
    return std::tuple(link.task.pid, link.task.tid, link.cause);
  };
  std::set<decltype(key_of({}))> followed;
  std::map<decltype(key_of({})), std::string> limits;
  for (const Saved::Path& chain : chains) {
    if (chain.links.front().cause == "frozen" && chain.links.size() == 1) {
      lock.paths = {chain};
      lock.handoff_ns = lock.unknown_ns = 0;
      return lock;
    }
    if (chain.links.size() == 1) continue;
    const Saved::Link& holder = chain.links[1];
    if (chain.links.size() == 2 && holder.waits_for.empty()) {
      limits.emplace(key_of(holder), holder.limit);
      continue;
    }
    lock.paths.push_back({{chain.links.begin() + 1, chain.links.end()}, chain.ns});
    followed.insert(key_of(holder));
  }
  for (const Document& holder : list_in(json, "holders")) {
    Saved::Link link = link_in(holder);
    if (followed.contains(key_of(link))) continue;
    link.limit = limits[key_of(link)];
    lock.paths.push_back({{std::move(link)}, number_in(holder, "blamed_ns")});
  }
  return lock;
}

/// `chains` are those of `json`.
std::vector<Saved::Object> objects_in(const Document& json, std::vector<Saved::Path> chains) {
  std::vector<Saved::Object> objects, others;
  std::map<std::string, std::vector<Saved::Path>> by_lock;
  for (std::size_t i = 0; i < chains.size(); ++i) {
    Saved::Path& chain = chains[i];
    if (const std::string lock = chain.links.front().waits_for; !lock.empty()) {
      by_lock[lock].push_back(std::move(chain));
      continue;
    }
    const Document &each = json.at("chains").at(i), &waits_for = each.at("links").at(0).at("waits_for");
    Saved::Object other{waits_for.is_null() ? "a sleep" : label_in(waits_for), "", chain.ns,
                        number_in(each, "victims")};
    other.victims = {chain.links.front().task};
    if (chain.links.size() > 1) chain.links.erase(chain.links.begin());
    other.paths = {std::move(chain)};
    others.push_back(std::move(other));
  }
  for (const Document& lock : list_in(json, "locks"))
    objects.push_back(lock_in(lock, std::exchange(by_lock[text_in(lock, "name")], {})));
  objects.insert(objects.end(), others.begin(), others.end());
  return objects;
}

/// The file does not say which chain is the main one. It is the one that goes furthest to the root.
void judge_root(Saved& incident, const std::vector<Saved::Path>& chains) {
  const Saved::Path* main = nullptr;
  const auto reach = [](const Saved::Path& chain) { return std::pair(chain.links.size(), chain.ns); };
  for (const Saved::Path& chain : chains) {
    const Saved::Link& last = chain.links.back();
    if (last.task.pid != incident.root_pid || last.task.tid != incident.root_tid) continue;
    if (!main || reach(chain) > reach(*main)) main = &chain;
    if (incident.limit.empty() && last.cause == incident.cause) incident.limit = last.limit;
  }
  const bool says_so = incident.summary.find("probably ") != std::string::npos;
  incident.root_is_guess = says_so || (main != nullptr && main->links.back().is_guess);
  // Watch up to 0.2 hedged only a guess in the last link.
  incident.summary = hedged(incident.summary, incident.root_is_guess && !says_so);
}

std::vector<Saved::Lane> lanes_in(const Document& json, const Saved& incident) {
  using Thread = std::pair<std::uint32_t, std::uint32_t>;
  std::set<Thread> guessed, known;
  for (const Saved::Object& object : incident.objects) {
    for (const Saved::Path& path : object.paths) {
      for (const Saved::Link& link : path.links)
        (link.is_guess ? guessed : known).emplace(link.task.pid, link.task.tid);
    }
  }
  std::vector<Saved::Lane> lanes;
  for (const Document& each : list_in(json, "timeline")) {
    Saved::Lane& lane = lanes.emplace_back(Saved::Lane{task_in(each)});
    const Thread thread{lane.task.pid, lane.task.tid};
    lane.is_guess = thread == Thread{incident.root_pid, incident.root_tid}
                        ? incident.root_is_guess
                        : guessed.contains(thread) && !known.contains(thread);
    for (const Document& stretch : list_in(each, "states"))
      lane.stretches.push_back(
          {number_in(stretch, "begin_ns"), number_in(stretch, "end_ns"), text_in(stretch, "state")});
  }
  return lanes;
}

Saved incident_in(const Document& json) {
  if (const std::uint64_t version = has(json, "version") ? number_in(json, "version") : format_version;
      version != format_version)
    throw Error(ErrorKind::unsupported,
                concat("its format has version ", version, ", and this lockfilter reads ", format_version),
                "install a later release");
  if (!json.contains("version") || !json.contains("started"))
    throw Error(ErrorKind::usage, "it is not an incident", "lockfilter watch saves those");
  Saved incident{.id = text_in(json, "id"),
                 .started = text_in(json, "started"),
                 .host = text_in(json, "host"),
                 .kernel = text_in(json, "kernel"),
                 .lock_class = text_in(json, "class"),
                 .cause = text_in(json, "cause"),
                 .cause_object = text_in(json, "cause_object"),
                 .summary = text_in(json, "summary"),
                 .is_ongoing = json.at("ongoing").get<bool>(),
                 .duration_ns = number_in(json, "duration_ns"),
                 .victims = number_in(json, "victim_count"),
                 .dropped_before = number_in(json, "dropped_before"),
                 .removed_before = has(json, "removed_before") ? number_in(json, "removed_before") : 0};
  const std::optional<WallTime> started = parse_rfc_3339(incident.started);
  if (!started) throw Error(ErrorKind::usage, "it is damaged: its start is not a time");
  incident.started_at = *started;
  for (std::string& warning : texts_in(json, "warnings")) add_once(incident.warnings, std::move(warning));

  std::vector<Saved::Path> chains;
  for (const Document& chain : list_in(json, "chains")) chains.push_back(chain_in(chain));
  if (!json.at("root").is_null()) {
    const report::Task root = task_in(json.at("root"));
    incident.root = root.comm;
    incident.root_pid = root.pid;
    incident.root_tid = root.tid;
    judge_root(incident, chains);
  }
  incident.objects = objects_in(json, std::move(chains));
  incident.lanes = lanes_in(json, incident);
  return incident;
}

}  // namespace

report::FlameGraph::Path steps_of(const Saved::Object& object, const Saved::Path& path) {
  using Origin = report::FlameGraph::Origin;
  report::FlameGraph::Path steps{{object.label, Origin::key}};
  for (const Saved::Link& link : path.links)
    steps.emplace_back(hedged(link.task.comm, link.is_guess), Origin::key);
  const Saved::Link& root = path.links.back();
  for (auto frame = root.user.rbegin(); frame != root.user.rend(); ++frame)
    steps.emplace_back(*frame, Origin::user);
  for (auto frame = root.kernel.rbegin(); frame != root.kernel.rend(); ++frame)
    steps.emplace_back(*frame, Origin::kernel);
  return steps;
}

Saved parse(std::string_view text) {
  try {
    return incident_in(Document::parse(text));
  } catch (const Document::parse_error& error) {
    throw Error(ErrorKind::usage, concat("it is damaged: its JSON is wrong at byte ", error.byte));
  } catch (const Document::exception& error) {
    const std::string_view what = error.what();
    throw Error(ErrorKind::usage, concat("it is damaged: ", what.substr(what.find("] ") + 2)));
  }
}

}  // namespace lockfilter::incidents
