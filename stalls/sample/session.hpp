#pragma once

#include <memory>
#include <set>

#include "stalls/attribution/explained_waits.hpp"
#include "stalls/sample/options.hpp"

namespace lockfilter::stalls::sample {

struct LoadedProbes;
class LiveKernel;

/// One run of blame: times the target's waits for kernel locks, and samples who holds those locks.
/// Construct, start(), collect() until it is time to stop, stop().
class Session {
 public:
  /// Loads and attaches everything, but counts nothing yet.
  explicit Session(const Options& options);
  /// The caller has attached the probes, and detaches them afterwards.
  Session(std::shared_ptr<LoadedProbes> loaded, std::shared_ptr<LiveKernel> kernel);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void start();
  /// Waits a moment, or until one of `fds` is readable, and takes in what the kernel has reported. Returns
  /// those.
  std::set<int> collect(std::vector<int> fds);
  /// The same with no wait.
  void collect_now();
  /// It detaches nothing, since that can wait.
  void stop();

  /// With Options::over, the waits that have ended since the last call; after stop(), also those that have
  /// not.
  std::vector<LongWaitBlame> take_long_waits();
  /// At any time: the `count` locks that were waited for most.
  Report findings(std::size_t count, bool with_negligible = true);

  // For a caller that keeps its own accounts of long waits, in place of those two:
  std::vector<lf_wait_total> take_ended_waits();
  std::vector<lf_wait_total> unfinished_waits();
  /// `snapshot`, if there is one, carries the chains on where samples cannot.
  std::vector<ExplainedWait> explain(std::span<const lf_wait_total> long_waits,
                                     std::shared_ptr<const Snapshot> snapshot);

  /// Whether this kernel allows the function hooks that --lock may need.
  bool can_hook() const;
  void warn(std::string warning);
  /// Later calls add to the end.
  const std::vector<std::string>& warnings() const;

 private:
  struct Parts;

  explicit Session(const std::shared_ptr<LoadedProbes>& loaded);

  std::unique_ptr<Parts> parts_;
};

}  // namespace lockfilter::stalls::sample
