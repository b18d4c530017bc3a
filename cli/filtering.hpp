// What the commands that compile or attach a filter have in common.
#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "lockfilter/lockfilter.hpp"

namespace lockfilter::cli {

/// The options that choose between the running kernel and another's files.
struct KernelChoice {
  std::string system_map;
  KernelFiles files;

  void add_options(std::vector<Option>& options);
  bool is_another() const { return !files.kallsyms.empty() || !files.btf.empty() || !files.vmlinux.empty(); }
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
  /// Returns false for a counting or dummy event, which needs no filter.
  bool add(int perf_fd);
  /// What to open in place of an event with these attributes, if anything.
  std::optional<perf_event_attr> replacement_for(const perf_event_attr& event);
  std::size_t count() const { return count_; }
  /// Whether `add()` would have had to filter it.
  bool takes_samples(int perf_fd) const;
  /// Nothing reads the samples any more, so there is no hurry to stop filtering them.
  void note_end_of_profiler();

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
