#pragma once

#include <functional>
#include <vector>

#include "bpf/abi/unreported.h"
#include "filter/attach/bpf_support.hpp"
#include "filter/compile/tracking.hpp"

namespace lockfilter {

class Tracker;

/// The hooks that a tracker needs, attached for as long as this lives.
class Hooks {
 public:
  explicit Hooks(const Tracker& tracker);
  /// The same from an opened object of the caller's that includes bpf/track/hooks.h. It is loaded here.
  template <class Skeleton>
  Hooks(const Tracker& tracker, SkeletonPtr<Skeleton> skeleton) : object_(skeleton->obj) {
    choose_programs(tracker, ~0U);
    load_skeleton(skeleton, "the lock hooks");
    set_wait_functions(tracker, skeleton->bss->lf_wait_functions);
    skeleton_ = std::move(skeleton);
    attach(tracker);
  }
  /// Only those on some of the tracker's classes, which must be of locks that spin. Nothing is loaded yet.
  Hooks(const Tracker& tracker, unsigned classes);
  /// For those. It touches nothing else, so another thread may call it.
  void load_and_attach();
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks();

  /// The names of the functions and tracepoints that they go on.
  static std::vector<std::string> attach_points(const Tracking& tracking);

  /// At most this many times, the kernel skipped every copy of a hook.
  std::uint64_t skipped_runs() const;

 private:
  bpf_program* program(const std::string& name) const;
  void choose_programs(const Tracker& tracker, unsigned classes);
  void attach_programs();
  static void set_wait_functions(const Tracker& tracker, lf_wait_functions& functions);
  void attach(const Tracker& tracker);

  bpf_object* object_;
  std::shared_ptr<void> skeleton_;
  std::function<void()> load_;
  std::vector<std::vector<bpf_program*>> copies_;
  std::vector<std::string> points_;  ///< One for each of those.
  std::vector<LinkPtr> links_;
};

}  // namespace lockfilter
