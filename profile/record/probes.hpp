#pragma once

#include <vector>

#include "bpf/abi/record.h"
#include "filter/attach/bpf_support.hpp"
#include "filter/attach/engine.hpp"
#include "kernel/followed_target.hpp"
#include "profile/record/events.hpp"
#include "profile/record/hold_stacks.hpp"
#include "profile/record/options.hpp"
#include "profile/record/rings.hpp"

struct record_bpf;
struct record_scan_bpf;

namespace lockfilter::record {

/// The recorder's BPF programs, loaded and attached. They send nothing before start() or after stop().
class Probes {
 public:
  /// For a recording of holds, it also gives the engine its hooks.
  Probes(Engine& engine, const Options& options, const std::vector<Event>& events, const Rings& rings,
         const HoldStacks& hold_stacks);
  ~Probes();

  /// Sends what happens on its CPU there.
  void use(const Rings::Ring& ring) const;
  /// For an event that is not a tracepoint. Its attr.sig_data must be its index in `events`.
  void attach(const Fd& event) const;

  /// Returns the tasks that are off the CPU with the filter true.
  std::vector<lf_off_cpu_task> start();
  void stop();
  /// The holds that would be recorded if they ended now.
  std::vector<lf_off_cpu_task> open_holds() const;
  /// The stacks of holders that got their first waiter while off the CPU, and have not run since.
  std::vector<lf_off_cpu_task> late_stacks() const;

  const lf_recording& counts() const { return *recording_.as<lf_recording>(); }
  /// In 7.3 these programs can be preempted, and meanwhile that CPU skips them.
  std::uint64_t skipped_forks() const;
  std::uint64_t skipped_syscalls() const;
  bool is_away(std::uint32_t task) const { return lf_contains(&counts().away, task) != 0; }

 private:
  template <class Skeleton>
  SkeletonPtr<Skeleton> open_beside_recorder(const Engine& engine, const HoldStacks& hold_stacks) const;
  void attach_tracepoint(const Event& event, std::size_t index);

  kernel::FollowedTarget target_;
  SkeletonPtr<record_bpf> programs_;
  SkeletonPtr<record_scan_bpf> scan_;
  bool scans_at_start_ = false, finds_blockers_ = false;
  Mapping recording_;
  std::vector<LinkPtr> hooks_;
  std::vector<Fd> tracepoint_links_;
};

}  // namespace lockfilter::record
