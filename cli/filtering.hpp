// What the commands that compile or attach a filter have in common.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "lockfilter/lockfilter.hpp"

namespace lockfilter::cli {

Option system_map_option(std::string& path);

/// The options that choose between the running kernel and another's files.
struct KernelChoice {
  std::string system_map;
  KernelFiles files;

  void add_options(std::vector<Option>& options);
  Kernel open() const;
};

Json to_json(const std::vector<Lock>& locks);
std::string kind_text(const Lock& lock);

/// Filters the events of another profiler, for run and attach.
class ForeignEvents {
 public:
  void add_options(std::vector<Option>& options);
  std::optional<Duration> duration() const { return duration_; }

  /// Compiles the filter, and finds what is likely to keep it from loading. That is quick, and loading is
  /// not.
  void check(const std::string& expression);
  void load();
  void add(int perf_fd);
  std::size_t count() const { return count_; }
  /// Whether `add()` would have had to filter it.
  bool takes_samples(int perf_fd) const;

  void print_counters();

 private:
  std::vector<std::string> new_warnings();

  AttachOptions options_;
  std::string system_map_;
  std::string format_;
  std::optional<Duration> duration_;
  std::optional<Program> program_;
  std::optional<Filter> filter_;
  std::optional<Attachment> attachment_;
  std::size_t count_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace lockfilter::cli
