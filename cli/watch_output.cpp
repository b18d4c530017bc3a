#include "cli/watch_output.hpp"

#include <random>

#include "kernel/clock.hpp"
#include "profile/report/formats.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/json.hpp"
#include "stalls/output/loss_text.hpp"

namespace lockfilter::cli {
namespace {

constexpr std::uint64_t between_metrics_ns = 10'000'000'000;
constexpr std::size_t max_unwritten_bytes = 2 << 20, max_unprinted_bytes = 64 << 10;

std::uint64_t random_number() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

WatchOutput::WatchOutput(Options options)
    : options_(std::move(options)),
      run_(random_number()),
      started_(std::chrono::system_clock::now()),
      machine_(kernel_names()),
      folder_(std::make_shared<stalls::incidents::Folder>(options_.folder, options_.max_bytes)),
      metrics_file_(std::make_shared<stalls::incidents::MetricsFile>(options_.metrics)),
      files_([folder = folder_](const std::string& id, const std::string& text) { folder->save(id, text); },
             max_unwritten_bytes),
      metrics_writer_(
          [file = metrics_file_](const std::string&, const std::string& text) { file->save(text); }, 0),
      lines_([](const std::string&, const std::string& line) { print_to_stderr(line); },
             max_unprinted_bytes) {
  if (!HelperThread().try_call([folder = folder_] { return (folder->prepare(), true); }))
    warn(formatted("{} does not answer; incidents wait in memory until it does", options_.folder));
  if (options_.metrics.empty()) return;
  // With an object of its own, since this call may be stuck when the next is made.
  const auto check = [path = options_.metrics] {
    return (stalls::incidents::MetricsFile(path).prepare(), true);
  };
  if (!HelperThread().try_call(check)) warn(formatted("{} does not answer", options_.metrics));
}

void WatchOutput::say(std::string line) { lines_.post(std::to_string(++line_count_), std::move(line)); }

std::optional<WatchOutput::Admitted> WatchOutput::admit(const stalls::IncidentVersion& version) {
  constexpr std::uint64_t may_repeat_for_ns = 60'000'000'000;
  const stalls::Incident& incident = version.report.incident;
  const std::uint64_t now = kernel::monotonic_time();
  std::erase_if(recent_, [&](const auto& entry) { return now > entry.second.until; });
  Recent& recent = recent_[version.number];
  recent.until = incident.is_ongoing ? UINT64_MAX : now + may_repeat_for_ns;
  if (recent.admitted) return recent.admitted;
  if (!admission_.admits(incident.kind(), incident.longest_ns, now)) {
    // It has another chance with its next version.
    if (incident.is_ongoing || std::exchange(recent.is_dropped, true)) return std::nullopt;
    ++dropped_since_saving_;
    if (++over_rate_ == 1) warn("a flood of incidents: from now on, some are counted but not saved");
    return std::nullopt;
  }
  const stalls::incidents::WallTime started =
      std::chrono::system_clock::now() - std::chrono::nanoseconds(now - version.began);
  const Admitted admitted{stalls::incidents::id_of(started, run_, version.number),
                          stalls::incidents::rfc_3339(started), std::exchange(dropped_since_saving_, 0)};
  note(formatted(
      "{} {}{}{}{}: {} ({}.json{})", admitted.started, stalls::plural(incident.victims, "task"),
      incident.is_storm     ? " in a storm of short waits for "
      : incident.is_ongoing ? " stuck for "
                            : " stalled for ",
      report::format_time(incident.longest_ns), incident.is_ongoing ? " so far" : "", incident.summary,
      admitted.id,
      admitted.dropped_before > 0 ? formatted("; {} before it were dropped", admitted.dropped_before) : ""));
  return recent.admitted = admitted;
}

void WatchOutput::add(stalls::IncidentVersion version) {
  metrics_.add(version);
  next_metrics_ = 0;
  const std::optional<Admitted> admitted = admit(version);
  if (!admitted) return;
  stalls::Report& report = version.report;
  stalls::Incident& incident = report.incident;
  incident.id = admitted->id;
  incident.started = admitted->started;
  incident.dropped_before = admitted->dropped_before;
  incident.host = machine_.nodename;
  incident.kernel = machine_.release;
  const auto losses = warnings_about(report.losses, "raise --over, or watch fewer tasks with -p or --cgroup");
  report.warnings.insert(report.warnings.begin(), losses.begin(), losses.end());
  const std::uint64_t duration_ns = incident.longest_ns;
  files_.post(admitted->id, to_json(std::move(report)), duration_ns);
}

void WatchOutput::post_metrics(const stalls::watch::Watcher::Health& health) {
  next_metrics_ = kernel::monotonic_time() + between_metrics_ns;
  if (options_.metrics.empty()) return;
  metrics_writer_.post(
      "", metrics_.text({std::chrono::system_clock::now(), started_, health.scans, health.wakeups,
                         health.errors, health.is_awake, over_rate_, files_.dropped(), files_.unwritten(),
                         files_.failures(), health.losses, folder_->removed()}));
}

void WatchOutput::tend(const stalls::watch::Watcher::Health& health) {
  if (const auto trouble = files_.tend()) warn(formatted("incidents wait in memory: {}", *trouble));
  if (std::exchange(unwritten_, files_.unwritten()) != files_.unwritten() ||
      kernel::monotonic_time() >= next_metrics_)
    post_metrics(health);
  if (const auto trouble = metrics_writer_.tend())
    warn(formatted("the metrics are out of date: {}", *trouble));
  lines_.tend();
}

std::uint64_t WatchOutput::finish(const stalls::watch::Watcher::Health& health) {
  files_.flush();
  post_metrics(health);
  metrics_writer_.flush();
  if (over_rate_ > 0) warn(formatted("{} in floods were dropped", stalls::plural(over_rate_, "incident")));
  lines_.flush();
  return files_.unwritten() + files_.dropped();
}

}  // namespace lockfilter::cli
