#pragma once

#include "filter/attach/tracker.hpp"
#include "filter/compile/plan.hpp"

namespace lockfilter {

/// All that a BPF program built on bpf/filter/verdict.h needs to evaluate a filter: its steps, and a tracker.
class Engine {
 public:
  /// If the program records holds, the caller gives the tracker its hooks.
  explicit Engine(const Program& program);

  /// Gives an opened BPF object the filter and its maps. The caller then loads it.
  void prepare(bpf_object* object) const;

  const Plan& plan() const { return *plan_; }
  const Tracker& tracker() const { return tracker_; }
  Tracker& tracker() { return tracker_; }
  const LiveMachine& machine() const { return tracker_.machine(); }

 private:
  std::shared_ptr<const Plan> plan_;
  Tracker tracker_;
  Fd globs_;
};

}  // namespace lockfilter
