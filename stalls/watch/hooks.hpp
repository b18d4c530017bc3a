#pragma once

#include "stalls/sample/probes.hpp"

namespace lockfilter::stalls::watch {

/// Attaches blame's probes for as long as they are wanted. That takes locks which may be the stuck ones, so
/// it is done in the background.
class Hooks {
 public:
  explicit Hooks(std::shared_ptr<sample::Probes> probes) : probes_(std::move(probes)) {}

  /// It throws if they cannot be attached, but does not wait for long.
  void attach_timers();
  /// Whether only those are attached, and nothing is being changed.
  bool has_only_timers();

  /// Returns whether they are attached, once it has waited that long for it. Throws if they cannot be.
  bool attach(std::chrono::nanoseconds timeout);
  /// The caller must be done with the probes.
  void detach();

 private:
  std::shared_ptr<sample::Probes> probes_;
  HelperThread helper_;
  std::future<void> attaching_, detaching_;
  bool is_attached_ = false;
};

}  // namespace lockfilter::stalls::watch
