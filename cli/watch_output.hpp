#pragma once

#include "cli/incident_json.hpp"
#include "incidents/files.hpp"
#include "incidents/metrics.hpp"
#include "incidents/outbox.hpp"
#include "incidents/storms.hpp"
#include "watch/watcher.hpp"

namespace lockfilter::cli {

/// Sends incidents to their folder, to the metrics and to stderr. Any of those may be stuck, so no call waits
/// for long.
class WatchOutput {
 public:
  struct Options {
    std::string folder, metrics;
    std::uint64_t most_bytes = 100 << 20;
  };

  /// Throws if a destination is plainly wrong.
  explicit WatchOutput(Options options);

  void add(const waits::Incident& incident);
  void note(std::string_view message) { say(note_text(message)); }
  void warn(std::string_view warning) { say(warning_text(warning)); }
  /// Call it at least once a second.
  void tend(const watch::Watcher::Health& health);
  /// Returns how many incidents could not be saved.
  std::uint64_t finish(const watch::Watcher::Health& health);

 private:
  void say(std::string line);
  void post_metrics(const watch::Watcher::Health& health);
  std::optional<Provenance> admit(const waits::Incident& incident);

  const Options options_;
  const std::uint64_t run_;
  const incidents::WallTime started_;
  Provenance machine_;
  const std::shared_ptr<incidents::Folder> folder_;
  const std::shared_ptr<incidents::MetricsFile> metrics_file_;
  incidents::Outbox files_, metrics_outbox_, lines_;
  incidents::Metrics metrics_;
  incidents::Admission admission_;
  std::map<std::uint64_t, Provenance> under_way_;  ///< By number.
  std::uint64_t over_rate_ = 0, dropped_since_saving_ = 0, line_count_ = 0, next_metrics_ = 0;
  std::size_t unwritten_ = 0;
};

}  // namespace lockfilter::cli
