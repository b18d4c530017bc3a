#pragma once

#include <csignal>
#include <filesystem>
#include <iostream>

#include "base/file.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unreported/scene.hpp"

namespace lockfilter::test {

/// The earliest first.
inline std::vector<Json> incidents_in(const std::string& folder) {
  std::map<std::string, Json> by_name;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("lockfilter-")) continue;
    if (const auto text = try_read_file(entry.path())) by_name[name] = parse_json(*text);
  }
  std::vector<Json> incidents;
  incidents.reserve(by_name.size());
  for (auto& [name, incident] : by_name) incidents.push_back(std::move(incident));
  return incidents;
}

inline std::string summaries_in(const std::string& folder) {
  std::string text;
  for (const Json& each : incidents_in(folder)) {
    text += formatted("{} {} ns, {} victims: {}\n", each.at("started").dump(), each.at("duration_ns").dump(),
                      each.at("victim_count").dump(), each.at("summary").dump());
  }
  return text;
}

/// Waits for one that has these keys and values. A key is a JSON pointer.
inline Json await_incident(const std::string& folder, const std::map<std::string, Json>& wanted) {
  Json found;
  const auto is_wanted = [&](const Json& incident) {
    return std::ranges::all_of(wanted, [&](const auto& entry) {
      const Json::json_pointer key(entry.first);
      return incident.contains(key) && incident.at(key) == entry.second;
    });
  };
  const auto has_come = [&] {
    ::usleep(100'000);
    if (!std::filesystem::exists(folder)) return false;
    for (Json& incident : incidents_in(folder)) {
      found = std::move(incident);
      if (is_wanted(found)) return true;
    }
    return false;
  };
  if (!eventually(has_come, std::chrono::seconds{60}))
    throw std::runtime_error(formatted("no incident has {}:\n{}The last is {}", Json(wanted).dump(),
                                       summaries_in(folder), found.dump()));
  return found;
}

/// The warnings that watch has printed, but for that of a late scan, which is true of any slow guest.
inline Words warnings_in(const std::string& printed) {
  Words warnings;
  for (const std::string_view line : split(printed, '\n')) {
    if (line.find("warning") != line.npos && line.find("did not get to scan") == line.npos)
      warnings.emplace_back(line);
  }
  return warnings;
}

/// lockfilter watch, under way.
class Watch : public Process {
 public:
  Watch(const std::string& folder, const Words& options)
      : Process(Words{lockfilter_path, "watch", "--dir", folder} + options) {
    await_watching(*this);
  }

  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() {
    if (std::uncaught_exceptions() > 0) std::cout << "watch has printed:\n" << err();
  }

  /// The process that does the work.
  std::string folder_in_proc() const { return formatted("/proc/{}", children_of(pid()).at(0)); }

  /// How many of its descriptors lead to something whose name has `kind` in it.
  std::size_t count_of(std::string_view kind) const {
    return std::ranges::count_if(
        std::filesystem::directory_iterator(folder_in_proc() + "/fd"), [&](const auto& entry) {
          std::error_code closed;
          return std::filesystem::read_symlink(entry, closed).native().find(kind) != std::string::npos;
        });
  }
  bool is_asleep() const { return count_of("bpf_link") == 0; }
  bool has_thread_in(std::string_view function) const {
    return std::ranges::any_of(
        std::filesystem::directory_iterator(folder_in_proc() + "/task"), [&](const auto& thread) {
          return try_read_file(thread.path() / "stack").value_or("").find(function) != std::string::npos;
        });
  }

  Outcome stop() {
    signal(SIGTERM);
    return wait();
  }
};

inline const std::string cued_path = LOCKFILTER_BINARY_DIR "/tests/watch/cued";

/// tests/watch/cued.cpp
class Cued : public Ready {
 public:
  explicit Cued(const Words& arguments) : Ready(Words{cued_path} + arguments) {}

  /// Returns the length of the last of its `count` waits.
  double stall(std::size_t count = 1) const {
    const auto lines = [this] { return split(out(), '\n').size(); };
    const std::size_t before = lines();
    signal(SIGUSR1);
    if (!eventually([&] { return lines() >= before + count; }))
      throw std::runtime_error("the stall does not end");
    const std::string printed = out();
    return parse_unsigned(split(printed, '\n').back()).value_or(0);
  }
};

/// 0 if the file has no such series.
inline double metric_in(const std::string& file, const std::string& series) {
  const std::string text = try_read_file(file).value_or("");
  const std::size_t at = text.find(formatted("\n{} ", series));
  return at != std::string::npos ? std::stod(text.substr(at + series.size() + 2)) : 0;
}

}  // namespace lockfilter::test
