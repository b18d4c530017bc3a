#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <variant>

#include "filter/attach/engine.hpp"
#include "profile/blame/findings.hpp"
#include "profile/blame/timers.hpp"
#include "profile/blame/tracking.hpp"

struct blame_bpf;
struct ring_buffer;

namespace lockfilter::blame {

using Report = std::variant<lf_tally, lf_sighting, lf_stack, lf_sleeper>;

/// Blame's BPF programs. They hand all that they find to one receiver.
class Probes {
 public:
  using Receiver = std::function<void(const Report&)>;

  Probes(const Tracking& tracking, Receiver receiver);
  Probes(const Probes&) = delete;
  Probes& operator=(const Probes&) = delete;
  ~Probes();

  /// Reports an lf_sleeper for each task that is off the CPU.
  void start();
  /// Counts, from the start on, a wait that a sleeper is in. `flags` are those of lock:contention_begin.
  void adopt(const lf_sleeper& sleeper, Address lock, unsigned flags) const;
  /// Reports what has happened since the last call.
  void drain();
  /// Reports the stacks of holders that were seen off the CPU, and have not run since.
  void fetch_stacks() const;
  /// Reports all that is left, waits that have not ended included.
  void stop();

  /// By CLOCK_MONOTONIC, as are the times in reports.
  std::uint64_t started() const;
  std::uint64_t stopped() const;
  Losses losses() const;
  const Engine& engine() const { return engine_; }

 private:
  static int receive(void* self, void* bytes, std::size_t size);
  /// Returns the size of the report that `bytes` start with, or 0 if it is cut short.
  std::size_t pass_on(std::string_view bytes) const;
  void scan_tasks(const bpf_program* program) const;

  Engine engine_;
  Receiver receiver_;
  std::exception_ptr failure_;  ///< Of the receiver, which must not throw through libbpf.
  SkeletonPtr<blame_bpf> skeleton_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  std::vector<LinkPtr> links_;
  std::optional<Timers> timers_;
};

}  // namespace lockfilter::blame
