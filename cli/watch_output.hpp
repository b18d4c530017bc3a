#pragma once

#include "base/process.hpp"
#include "cli/output.hpp"
#include "stalls/incidents/background_writer.hpp"
#include "stalls/incidents/files.hpp"
#include "stalls/incidents/floods.hpp"
#include "stalls/incidents/metrics.hpp"
#include "stalls/watch/watcher.hpp"

namespace lockfilter::cli {

/// Sends incidents to their folder, to the metrics and to stderr. Any of those may be stuck, so no call waits
/// for long.
class WatchOutput {
 public:
  struct Options {
    std::string folder, metrics;
    std::uint64_t max_bytes = 100 << 20;
  };

  /// Throws if a destination is plainly wrong.
  explicit WatchOutput(Options options);

  void add(stalls::IncidentVersion version);
  void note(std::string_view message) { say(note_text(message)); }
  void warn(std::string_view warning) { say(warning_text(warning)); }
  /// Call it at least once a second.
  void tend(const stalls::watch::Watcher::Health& health);
  /// Returns how many incidents could not be saved.
  std::uint64_t finish(const stalls::watch::Watcher::Health& health);

 private:
  /// What stays the same in all versions of an incident that is saved.
  struct Admitted {
    std::string id, started;
    std::uint64_t dropped_before = 0;
  };

  struct Recent {
    std::optional<Admitted> admitted;
    bool is_dropped = false;
    std::uint64_t until = 0;  ///< No version comes later.
  };

  void say(std::string line);
  void post_metrics(const stalls::watch::Watcher::Health& health);
  std::optional<Admitted> admit(const stalls::IncidentVersion& version);

  const Options options_;
  const std::uint64_t run_;
  const stalls::incidents::WallTime started_;
  const utsname machine_;
  const std::shared_ptr<stalls::incidents::Folder> folder_;
  const std::shared_ptr<stalls::incidents::MetricsFile> metrics_file_;
  stalls::incidents::BackgroundWriter files_, metrics_writer_, lines_;
  stalls::incidents::Metrics metrics_;
  stalls::incidents::Admission admission_;
  std::map<std::uint64_t, Recent> recent_;  ///< By number.
  std::uint64_t over_rate_ = 0, dropped_since_saving_ = 0, line_count_ = 0, next_metrics_ = 0;
  std::size_t unwritten_ = 0;
};

}  // namespace lockfilter::cli
