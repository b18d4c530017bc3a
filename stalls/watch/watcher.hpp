#pragma once

#include "stalls/incidents/grouping.hpp"
#include "stalls/incidents/storm_meter.hpp"
#include "stalls/sample/live_kernel.hpp"
#include "stalls/sample/session.hpp"
#include "stalls/tasks/task_table.hpp"
#include "stalls/watch/first_looks.hpp"
#include "stalls/watch/hooks.hpp"
#include "stalls/watch/modules.hpp"
#include "stalls/watch/scanner.hpp"

namespace lockfilter::stalls::watch {

/// Scans the tasks twice in each Options::over. A wait that has lasted half of that wakes it: it then
/// samples the holders as blame does, takes why's snapshot once the wait is long, and goes back to sleep soon
/// after no such wait is left.
class Watcher {
 public:
  /// What it has done since it started.
  struct Health {
    std::uint64_t scans = 0, wakeups = 0, errors = 0;
    Losses losses;
    bool is_awake = false;
    std::size_t incidents_under_way = 0;
  };

  explicit Watcher(const sample::Options& options);

  /// Does what is due. A failure becomes a warning, and sends it back to sleep.
  std::vector<IncidentVersion> step();
  /// Until the next step.
  std::chrono::milliseconds pause() const;
  /// The incidents that are under way.
  std::vector<IncidentVersion> finish();

  Health health() const;
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  bool is_followed(const Waiter& waiter, std::uint64_t now) const;
  bool needs_hooks(std::uint64_t now);
  void scan(std::uint64_t now);
  /// Finds the waits that have begun, grown long or ended. A snapshot is interrupted for this.
  void check_waiters();
  void follow(std::uint64_t now);
  void wake(std::uint64_t now);
  void adopt_spinners();
  void listen_to_timers(std::uint64_t now);
  void measure_storms(bool is_last_time);
  Snapshot find_waits(std::vector<Address> tasks);
  void take_snapshot();
  void update_snapshot(std::uint64_t now);
  void take_in_waits(bool is_last_time);
  void take_in_first_looks(bool is_last_call);
  void add(std::vector<lf_wait_total> long_waits, bool are_over);
  void add(ExplainedWait wait);
  void sleep();
  void follow_modules(std::uint64_t now);
  /// For the incidents that are under way, and once for whoever runs us.
  void warn(const std::string& warning);
  const std::shared_ptr<sample::LiveKernel>& kernel();

  const std::uint64_t over_ns_;
  Modules modules_;  ///< It lists them before the symbols are read.
  const std::shared_ptr<sample::Probes> probes_;
  const LiveMachine& machine_;
  std::optional<sample::LiveKernel> first_kernel_;
  kernel::FollowedTarget target_;
  snapshot::BpfReader kernel_reader_;
  TaskList tasks_;
  TaskScanner scanner_;
  FirstLooks first_looks_;
  Hooks hooks_;
  Incidents incidents_;
  StormMeter storms_;
  snapshot::EarlierSnapshot earlier_snapshot_;

  // Only while there is a wait to follow:
  std::shared_ptr<sample::LiveKernel> kernel_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::optional<sample::Session> session_;
  Losses losses_so_far_;
  std::set<std::string> slow_devices_;
  bool wants_hooks_ = false;

  std::uint64_t next_scan_ = 0, next_snapshot_ = 0, next_explanation_ = 0, next_wake_ = 0, woke_at_ = 0,
                snapshot_taken_at_ = 0, adopted_spinners_at_ = 0, keeps_hooks_until_ = 0,
                needed_hooks_at_ = 0, next_snapshot_of_hangs_ = 0, next_module_check_ = 0,
                measured_until_ = 0, next_check_ = 0, scanned_at_ = 0, longest_gap_ns_ = 0;
  Health health_;
  std::vector<std::string> warnings_;
  std::set<std::string> past_warnings_;
};

}  // namespace lockfilter::stalls::watch
