#pragma once

#include <memory>
#include <set>

#include "base/helper_thread.hpp"
#include "stalls/attribution/explained_waits.hpp"
#include "stalls/sample/live_kernel.hpp"
#include "stalls/sample/long_sleeps.hpp"
#include "stalls/sample/spinlock_hooks.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::stalls::sample {

/// One run of blame: times the target's waits for kernel locks, and samples who holds those locks.
/// Construct, start(), collect() until it is time to stop, stop().
class Session {
 public:
  /// Loads and attaches everything, but counts nothing yet.
  explicit Session(const Options& options) : Session(std::make_shared<Probes>(options)) {}
  /// The caller has attached the probes, and detaches them afterwards.
  Session(std::shared_ptr<Probes> probes, std::shared_ptr<LiveKernel> kernel);

  void start();
  /// Waits a moment, or until one of `fds` is readable, and takes in what the kernel has reported. Returns
  /// the descriptors that are readable.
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
  /// After stop(): adds what the tasks of its chains did, over time.
  void add_timeline(Report& findings) const {
    stalls::add_timeline(findings, attributor_, *kernel_, probes_->control().started);
  }
  UserStacks& user_stacks() { return kernel_->user_stacks(); }

  // For a caller that keeps its own accounts of long waits, in place of those above:
  std::vector<lf_wait_total> take_ended_waits() { return attributor_.take_ended(); }
  std::vector<lf_wait_total> unfinished_waits();
  /// `snapshot`, if there is one, carries the chains on where samples cannot.
  std::vector<ExplainedWait> explain(std::span<const lf_wait_total> long_waits,
                                     std::shared_ptr<const Snapshot> snapshot);

  /// The shorter waits since the last call.
  std::vector<lf_wait_total> take_short_waits();
  std::vector<ExplainedWait> explain_sums(std::span<const lf_wait_total> sums, std::uint64_t begin,
                                          std::uint64_t end);
  /// The devices whose users the next snapshot is to find.
  std::set<std::string> take_slow_devices() { return attributor_.take_slow_devices(); }
  void add_usage(const Snapshot& snapshot) { attributor_.usage().add(snapshot.usage); }

  /// Whether this kernel allows the function hooks that --lock may need.
  bool can_hook() const { return !probes_->machine->hook_refusal(); }
  void warn(std::string warning) { warnings_.push_back(std::move(warning)); }
  /// Later calls add to the end.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  explicit Session(const std::shared_ptr<Probes>& probes);

  void drain_with_totals();
  std::vector<lf_wait_total> unfinished_waits(std::uint64_t time);
  void use(std::shared_ptr<const Snapshot> latest);
  void check_for_go(ReportedSleep& sleep);
  void load_reader();
  std::shared_ptr<const Snapshot> take_snapshot(snapshot::Delay delay);
  void follow_long_sleeps();
  bool needs_last_snapshot(std::span<const ReportedSleep> open);
  bool is_narrowed() const { return !options_.locks.empty() || options_.over.count() > 0; }
  Run run() {
    return {probes_->control().started, !options_.locks.empty() || options_.stays_loaded, snapshot_,
            &attributor_.usage()};
  }

  const std::shared_ptr<Probes> probes_;
  const std::shared_ptr<LiveKernel> kernel_;
  const Options& options_ = probes_->options;
  const lf_blame_settings& settings_ = probes_->selection->settings;
  HelperThread reader_loader_;
  Attributor attributor_{
      *kernel_, options_.over.count() > 0, {}, {!options_.target.threads.empty(), settings_.over}};
  LongSleeps long_sleeps_{*probes_, attributor_, kernel_->user_stacks()};
  std::shared_ptr<snapshot::BpfReader> reader_;  ///< Null until a snapshot is needed.
  snapshot::EarlierSnapshot earlier_snapshot_;
  std::set<std::string> slow_devices_;
  SpinlockHooks spinlock_hooks_{probes_};
  Pace snapshots_;
  bool wants_snapshot_ = false, takes_snapshots_ = true;

  std::vector<std::string> warnings_ = probes_->selection->warnings;
  std::uint64_t totals_read_at_ = 0;
  std::vector<lf_wait_total> unfinished_at_stop_;
  std::vector<lf_times> open_times_at_stop_;
  bool has_unfinished_to_show_ = false;
  std::shared_ptr<const Snapshot> snapshot_;  ///< From the end, if anything may have been stuck then.
};

}  // namespace lockfilter::stalls::sample
