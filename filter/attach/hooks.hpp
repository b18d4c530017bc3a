#pragma once

#include <vector>

#include "filter/attach/bpf_support.hpp"
#include "filter/compile/tracking.hpp"

struct hooks_bpf;

namespace lockfilter {

class Tracker;

/// The hooks that a tracker needs, attached for as long as this lives.
class Hooks {
 public:
  explicit Hooks(const Tracker& tracker);
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks();

  static bool needed_by(const Tracking& tracking);
  /// Whether they keep a row for each task, rather than only for each CPU.
  static bool need_task_rows(const Tracking& tracking);
  static bool keep_waits(const Tracking& tracking);
  /// The names of the functions and tracepoints that they go on.
  static std::vector<std::string> attach_points(const Tracking& tracking);

  /// At most this many times, the kernel skipped every copy of a hook.
  std::uint64_t skipped_runs() const;

 private:
  SkeletonPtr<hooks_bpf> skeleton_;
  std::vector<std::vector<bpf_program*>> copies_;
  std::vector<LinkPtr> links_;
};

}  // namespace lockfilter
