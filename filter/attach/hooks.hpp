#pragma once

#include <vector>

#include "filter/attach/bpf_support.hpp"
#include "filter/compile/plan.hpp"

struct hooks_bpf;

namespace lockfilter {

class Engine;

/// The hooks that one filter needs, attached for as long as this lives.
class Hooks {
 public:
  explicit Hooks(const Engine& engine);
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks();

  static bool needed_by(const Plan& plan);
  /// Whether they keep a row for each task, rather than only for each CPU.
  static bool need_task_rows(const Plan& plan);
  /// The names of the functions and tracepoints that they go on.
  static std::vector<std::string> attach_points(const Plan& plan);

  /// At most this many times, the kernel skipped every copy of a hook.
  std::uint64_t skipped_runs() const;

 private:
  SkeletonPtr<hooks_bpf> skeleton_;
  std::vector<std::vector<bpf_program*>> copies_;
  std::vector<LinkPtr> links_;
};

}  // namespace lockfilter
