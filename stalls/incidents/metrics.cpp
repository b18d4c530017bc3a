#include "stalls/incidents/metrics.hpp"

#include <algorithm>

namespace lockfilter::stalls::incidents {
namespace {

constexpr std::size_t max_series = 100, max_neighbours = 200;

std::string label(std::string_view name, std::string_view value) {
  std::string text = formatted("{}=\"", name);
  for (const char c : printable(value)) text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return text + '"';
}

class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = formatted("lockfilter_{}", name);
    text += formatted("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  template <class Number>
  void add(Number value, const std::string& labels = {}, std::string_view suffix = {}) {
    text += formatted("{}{}{} {}\n", name_, suffix, labels.empty() ? "" : formatted("{{{}}}", labels), value);
  }

  std::string text;

 private:
  std::string name_;
};

void add_health(Exposition& out, const Health& health) {
  const auto single = [&](std::string_view name, std::string_view help, std::uint64_t value) {
    out.begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
    out.add(value);
  };
  const auto seconds = [](WallTime time) { return time.time_since_epoch() / std::chrono::seconds{1}; };
  single("heartbeat_timestamp_seconds", "When watch last wrote this file.", seconds(health.now));
  single("start_time_seconds", "When watch started.", seconds(health.started));
  single("awake", "Whether watch is following a wait, with hooks.", health.is_awake ? 1 : 0);
  single("sweeps_total", "Passes over all tasks.", health.scans);
  single("wakeups_total", "Times that watch attached its hooks.", health.wakeups);
  single("errors_total", "Failures to scan or to follow a wait.", health.errors);
  single("unwritten_incidents", "Incidents that wait in memory for the disk.", health.unwritten);
  single("write_errors_total", "Failed tries to save an incident.", health.failed_writes);
  single("rate_limited_incidents_total", "Incidents that were counted but not saved, in a flood.",
         health.over_rate);
  single("removed_incidents_total", "Incidents that were removed, to stay within --max-size.",
         health.removed);
  single("lost_incidents_total", "Incidents that were given up, as the disk took none.",
         health.never_written);
  single("lost_waits_total", "Waits that were left out or not sampled.",
         health.losses.untimed_waits + health.losses.unsampled_waits + health.losses.missed_hooks);
  single("lost_samples_total", "Samples and stacks that found no room.", health.losses.lost_samples);
}

}  // namespace

void Metrics::add(const IncidentVersion& version) {
  const Incident& incident = version.report.incident;
  Labels labels{incident.lock_class, incident.cause};
  if (series_.size() >= max_series && !series_.contains(labels)) labels.first = "other";
  UnderWay& known = under_way_.try_emplace(version.number, UnderWay{std::move(labels)}).first->second;
  Series& series = series_[known.labels];
  series.stalls += version.new_stalls;
  series.hangs -= known.is_hang ? 1 : 0;
  known.is_hang = version.is_hang;
  known.is_storm = incident.is_storm;
  series.hangs += known.is_hang ? 1 : 0;
  if (!incident.is_ongoing) under_way_.erase(version.number);

  for (const auto& [victim, waited_ns] : version.waited_ns) {
    Neighbours neighbours{victim, version.root_place, incident.cause};
    if (stalled_seconds_.size() >= max_neighbours && !stalled_seconds_.contains(neighbours))
      neighbours = {"other", "other", incident.cause};
    stalled_seconds_[neighbours] += waited_ns / 1e9;
  }
  if (incident.is_storm) return;
  for (const std::uint64_t length_ns : version.ended_lengths) {
    const double seconds = length_ns / 1e9;
    ++series.ended;
    series.seconds += seconds;
    for (std::size_t i = 0; i < bounds.size(); ++i) series.at_most[i] += seconds <= bounds[i] ? 1 : 0;
  }
}

std::string Metrics::text(const Health& health) const {
  const auto text_of = [](const Labels& labels) {
    return formatted("{},{}", label("class", labels.first), label("cause", labels.second));
  };
  Exposition out;
  out.begin("stalls_total", "counter", "Stalls, by what was waited for and by the cause at the root.");
  for (const auto& [labels, series] : series_) out.add(series.stalls, text_of(labels));
  out.begin("stalls_in_progress", "gauge",
            "Stalls, other than standbys and storms, that have lasted a second and go on.");
  for (const auto& [labels, series] : series_) out.add(series.hangs, text_of(labels));
  out.begin("stall_seconds", "histogram", "The lengths of the stalls that have ended, other than storms.");
  for (const auto& [labels, series] : series_) {
    const std::string own = text_of(labels);
    for (std::size_t i = 0; i < bounds.size(); ++i)
      out.add(series.at_most[i], formatted("{},le=\"{}\"", own, bounds[i]), "_bucket");
    out.add(series.ended, own + ",le=\"+Inf\"", "_bucket");
    out.add(series.seconds, own, "_sum");
    out.add(series.ended, own, "_count");
  }
  out.begin("storms_in_progress", "gauge", "Storms of short waits that go on.");
  out.add(std::ranges::count_if(under_way_, [](const auto& entry) { return entry.second.is_storm; }));
  out.begin("stalled_seconds_total", "counter",
            "The waiting in stalls, by the container or cgroup of the victims and of the root.");
  for (const auto& [neighbours, seconds] : stalled_seconds_) {
    const auto& [victim, root, cause] = neighbours;
    out.add(seconds, formatted("{},{},{}", label("victim", victim.empty() ? "unknown" : victim),
                               label("root", root.empty() ? "unknown" : root), label("cause", cause)));
  }
  add_health(out, health);
  return out.text;
}

}  // namespace lockfilter::stalls::incidents
