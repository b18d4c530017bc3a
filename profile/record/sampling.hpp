#pragma once

#include <string>
#include <vector>

#include "profile/record/probes.hpp"

namespace lockfilter::record {

/// The perf events that watch a target. Those that sample have no buffer and ask for no stack, which the
/// kernel would take even for a sample that is then dropped. A BPF program on each does the keeping.
class Sampling {
 public:
  /// Tracepoints among `events` are left to the caller.
  Sampling(const kernel::Target& target, const std::vector<Event>& events, Rings& rings, const Probes& probes,
           std::vector<std::string>& warnings);

  /// A command's events start by themselves, at its exec.
  void start() const;
  /// For a CPU that has come online. Events that follow a task need no help.
  void add_cpu(const Rings::Ring& ring);
  /// Whether the target's tasks, and all that they started, have exited.
  bool target_has_gone();
  /// Records of forks, execs and mappings that did not fit in a ring.
  std::uint64_t lost_task_records() const;
  /// What the sampling events have counted, all together.
  std::uint64_t total_count() const;

 private:
  void open_on(pid_t thread, const std::vector<int>& cpus);
  void open_samplers(pid_t thread, const std::vector<int>& cpus);

  const kernel::Target& target_;
  const std::vector<Event>& events_;
  Rings& rings_;
  const Probes& probes_;
  bool from_exec_;
  std::vector<Fd> samplers_;
  std::vector<std::vector<Fd>> side_band_;  ///< For each thread.
  std::size_t gone_ = 0;                    ///< How many of those are known to have exited.
};

}  // namespace lockfilter::record
