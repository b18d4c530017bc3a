#include "incidents/saved.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::incidents {
namespace {

namespace fs = std::filesystem;
using Document = nlohmann::ordered_json;

constexpr std::uintmax_t largest_file = 16 << 20;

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

const Document::array_t& list_in(const Document& object, const char* key) {
  return object.at(key).get_ref<const Document::array_t&>();
}

std::vector<std::string> texts_in(const Document& object, const char* key) {
  std::vector<std::string> texts;
  if (object.at(key).is_null()) return texts;
  for (const Document& text : list_in(object, key))
    texts.push_back(printable(text.get_ref<const std::string&>()));
  return texts;
}

report::Task task_in(const Document& json) {
  report::Task task{text_in(json, "comm"), static_cast<std::uint32_t>(number_in(json, "pid")),
                    static_cast<std::uint32_t>(number_in(json, "tid"))};
  task.cgroup = text_in(json, "cgroup");
  task.container = text_in(json, "container");
  task.process_comm = task.comm;
  return task;
}

/// For a holder too, which has the same keys but for what it waits for.
Saved::Link link_in(const Document& json) {
  Saved::Link link{task_in(json), text_in(json, "state"), text_in(json, "operation"), text_in(json, "cause"),
                   text_in(json, "cause_object")};
  link.is_suspect = text_in(json, "evidence") == "stack";
  link.kernel = texts_in(json, "stack");
  link.user = texts_in(json, "user_stack");
  if (json.contains("waits_for") && !json.at("waits_for").is_null())
    link.waits_for = text_in(json.at("waits_for"), "name");
  return link;
}

std::string label_in(const Document& json) {
  const std::string label = text_in(json, "label"), object = text_in(json, "object");
  const std::string name = label.empty() ? text_in(json, "kind") : label;
  return object.empty() || (!label.empty() && label != text_in(json, "class")) ? name
                                                                               : concat(name, " of ", object);
}

/// Its holders have each stack apart, and the chains tell who those waited for in turn.
Saved::Object lock_in(const Document& json, const std::vector<Saved::Path>& chains) {
  Saved::Object lock{label_in(json),           text_in(json, "name"),         number_in(json, "wait_ns"),
                     number_in(json, "waits"), number_in(json, "handoff_ns"), number_in(json, "unknown_ns")};
  for (const Document& victim : list_in(json, "victims")) lock.victims.push_back(task_in(victim));
  std::set<std::pair<std::uint32_t, std::string>> followed;
  for (const Saved::Path& chain : chains) {
    if (chain.links.front().waits_for != lock.name) continue;
    if (chain.links.front().cause == "frozen" && chain.links.size() == 1) {
      lock.paths = {chain};
      lock.handoff_ns = lock.unknown_ns = 0;
      return lock;
    }
    if (chain.links.size() == 1 || (chain.links.size() == 2 && chain.links[1].waits_for.empty())) continue;
    lock.paths.push_back({{chain.links.begin() + 1, chain.links.end()}, chain.ns});
    followed.emplace(chain.links[1].task.tid, chain.links[1].cause);
  }
  for (const Document& holder : list_in(json, "holders")) {
    const Saved::Link link = link_in(holder);
    if (!followed.contains({link.task.tid, link.cause}))
      lock.paths.push_back({{link}, number_in(holder, "blamed_ns")});
  }
  return lock;
}

std::vector<Saved::Object> objects_in(const Document& json) {
  std::vector<Saved::Object> objects, others;
  std::vector<Saved::Path> chains;
  for (const Document& each : list_in(json, "chains")) {
    Saved::Path chain{.ns = number_in(each, "wait_ns")};
    const Document& waits_for = each.at("links").at(0).at("waits_for");
    for (const Document& link : list_in(each, "links")) chain.links.push_back(link_in(link));
    if (!chain.links.front().waits_for.empty()) {
      chains.push_back(std::move(chain));
      continue;
    }
    Saved::Object other{waits_for.is_null() ? "a sleep" : label_in(waits_for), "", chain.ns,
                        number_in(each, "victims")};
    other.victims = {chain.links.front().task};
    if (chain.links.size() > 1) chain.links.erase(chain.links.begin());
    other.paths = {std::move(chain)};
    others.push_back(std::move(other));
  }
  for (const Document& lock : list_in(json, "locks")) objects.push_back(lock_in(lock, chains));
  objects.insert(objects.end(), others.begin(), others.end());
  return objects;
}

Saved incident_in(const Document& json) {
  if (const std::uint64_t version = number_in(json, "version"); version != format_version)
    throw Error(ErrorKind::unsupported,
                concat("its format has version ", version, ", and this lockfilter reads ", format_version),
                "install a later release");
  if (!json.contains("started"))
    throw Error(ErrorKind::usage, "it is not an incident", "lockfilter watch saves those");
  Saved incident{.id = text_in(json, "id"),
                 .started = text_in(json, "started"),
                 .host = text_in(json, "host"),
                 .kernel = text_in(json, "kernel"),
                 .lock_class = text_in(json, "class"),
                 .root = json.at("root").is_null() ? "" : text_in(json.at("root"), "comm"),
                 .cause = text_in(json, "cause"),
                 .cause_object = text_in(json, "cause_object"),
                 .summary = text_in(json, "summary"),
                 .is_ongoing = json.at("ongoing").get<bool>(),
                 .duration_ns = number_in(json, "duration_ns"),
                 .victims = number_in(json, "victim_count"),
                 .dropped_before = number_in(json, "dropped_before"),
                 .objects = objects_in(json),
                 .warnings = texts_in(json, "warnings")};
  if (::fnmatch("[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]T??:??:??*Z", incident.started.c_str(), 0) != 0)
    throw Error(ErrorKind::usage, "it is damaged: its start is not a time");
  for (const Document& each : list_in(json, "timeline")) {
    Saved::Lane& lane = incident.lanes.emplace_back(Saved::Lane{task_in(each)});
    for (const Document& stretch : list_in(each, "states"))
      lane.stretches.push_back(
          {number_in(stretch, "begin_ns"), number_in(stretch, "end_ns"), text_in(stretch, "state")});
  }
  return incident;
}

Saved read_one(const std::string& file) {
  std::error_code unknown;
  if (const std::uintmax_t size = fs::file_size(file, unknown); !unknown && size > largest_file)
    throw Error(ErrorKind::usage,
                concat(file, ": it is larger than ", largest_file >> 20, " MiB, which no incident is"));
  const std::string text = read_file(file);
  try {
    Saved incident = parse(text);
    incident.file = file;
    return incident;
  } catch (const Error& error) {
    throw Error(error.kind(), concat(file, ": ", error.what()), error.hint());
  }
}

}  // namespace

report::FlameGraph::Path steps_of(const Saved::Object& object, const Saved::Path& path) {
  using Origin = report::FlameGraph::Origin;
  report::FlameGraph::Path steps{{object.label, Origin::key}};
  for (const Saved::Link& link : path.links) steps.emplace_back(link.task.comm, Origin::key);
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
    throw Error(ErrorKind::usage, concat("it is damaged: its JSON breaks off at byte ", error.byte));
  } catch (const Document::exception& error) {
    const std::string_view what = error.what();
    throw Error(ErrorKind::usage, concat("it is damaged: ", what.substr(what.find("] ") + 2)));
  }
}

bool names_incidents(const std::string& path) {
  std::error_code unknown;
  if (fs::is_directory(path, unknown)) return true;
  if (!fs::is_regular_file(path, unknown)) return false;
  std::string start(8, '\0');
  std::ignore = ::read(open_for_reading(path).get(), start.data(), start.size());
  return !start.starts_with("PERFILE") && (path.ends_with(".json") || start.find('{') != std::string::npos);
}

std::vector<Saved> read_all(const std::string& path, std::vector<std::string>& warnings) {
  if (!fs::is_directory(path)) return {read_one(path)};
  std::set<std::string> files;
  for (std::vector<fs::path> folders{path}; !folders.empty();) {
    const fs::path folder = std::move(folders.back());
    folders.pop_back();
    std::error_code failure;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
      std::error_code unknown;
      if (entry.is_directory(unknown) && !entry.is_symlink(unknown)) folders.push_back(entry.path());
      if (entry.is_regular_file(unknown) && entry.path().extension() == ".json" &&
          !entry.path().filename().native().starts_with('.'))
        files.insert(entry.path());
    }
    const std::string problem = concat("cannot list ", folder.native(), ": ", failure.message());
    if (failure && folder == path)
      throw Error(ErrorKind::privilege, problem, "incidents are for their owner's eyes, so try sudo");
    if (failure) warnings.push_back(problem);
  }

  // A hang may have been copied more than once, as it grew.
  std::map<std::string, Saved> by_id;
  for (const std::string& file : files) {
    try {
      Saved incident = read_one(file);
      Saved& known = by_id[incident.started + incident.id];
      if (incident.duration_ns >= known.duration_ns) known = std::move(incident);
    } catch (const Error& error) {
      warnings.push_back(concat("skipped: ", error.what()));
    }
  }
  std::vector<Saved> incidents;
  incidents.reserve(by_id.size());
  for (auto& [id, incident] : by_id) incidents.push_back(std::move(incident));
  return incidents;
}

}  // namespace lockfilter::incidents
