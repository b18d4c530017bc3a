#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "filter/attach/old_waits.hpp"
#include "filter/attach/tracker.hpp"
#include "kernel/followed_target.hpp"
#include "kernel/timers.hpp"
#include "stalls/attribution/attributor.hpp"
#include "stalls/attribution/findings.hpp"
#include "stalls/sample/futexes.hpp"
#include "stalls/sample/selection.hpp"
#include "stalls/sample/user_stacks.hpp"

struct blame_bpf;
struct ring_buffer;

namespace lockfilter::stalls::sample {

/// Blame's BPF programs. They take long to load, and can serve one session after another. Nothing is attached
/// at first.
class Probes {
 public:
  using Receiver = std::function<void(Message)>;

  explicit Probes(Options given);
  Probes(const Probes&) = delete;
  Probes& operator=(const Probes&) = delete;
  ~Probes();

  // These three can wait for a lock. They touch nothing outside this, so another thread may call them.
  void attach();
  /// For watch, which keeps the slow timers throughout. They find spinners, whose reports stay in the ring.
  void attach_timers();
  void detach();  ///< All but the timers. After a session it also empties the tables, for the next.

  // For a caller that has only the timers attached:
  /// Call it once before attach_timers().
  void find_wait_functions() { wait_functions_ = wait_functions_of(*machine); }
  /// Drops what has been reported, unless a spin may be going on. Call it now and then.
  void tend_slow_timers();
  /// Whether a spin may be going on.
  bool may_spin() const;
  /// Whether a spin has lasted half of Options::over since the last take. Its reports then stay in the ring,
  /// for the next session.
  bool has_long_spin() const;
  bool take_long_spin();
  /// A thread that the timers have often found spinning since the last call, or 0.
  std::uint32_t take_frequent_spinner();
  void slow_timers_down() { timers_->set_fast(false); }

  /// Says whether hooks name the holders of those classes of spinning lock.
  void set_named(unsigned classes, bool are_named);

  /// Counts the waits that begin from now on, and those that have begun.
  void start(UserStacks& user_stacks, Receiver receiver);
  /// Counts a wait that start() cannot find.
  void add(const OldWait& wait);
  /// Freezes the totals and the waits. Releases are still reported.
  void stop();

  /// Readable when the first wait after an idle period has begun.
  int alarm_fd() const;
  /// Keeps the timers fast for as long as anything waits, and up to a second longer.
  void tend_timers();
  bool are_timers_fast() const { return timers_->are_fast(); }
  /// Whether every task's off-CPU intervals are reported. The kernel turns that on when it needs it.
  bool keeps_history() const;
  void stop_keeping_history();
  /// Waits on an idle futex count as sleeps. Its memory can go to a lock, so one of them is still reported
  /// each second. Call it often.
  void mark_idle_futexes(std::span<const FutexVerdict> verdicts);

  /// Reports what has happened since the last call.
  void drain();
  /// Reports the stacks of holders that were seen off the CPU, and have not run since.
  void fetch_stacks() const;
  /// The slots of totals that are in use.
  std::vector<lf_wait_total> read_totals() const;
  std::vector<lf_wait_total> unfinished_waits() const;
  /// The target's time: what each CPU has added up, and for each task what it has yet to.
  std::vector<lf_times> times() const;
  std::vector<lf_open_time> open_times() const;
  /// Only the tasks that are in a sleep which began between those times.
  std::vector<lf_open_time> sleeps_begun(std::uint64_t after, std::uint64_t until);
  /// Gives their tasks clocks, by the kernel's own numbers.
  void follow_processes(std::span<const std::uint32_t> processes);
  /// Spreads the instants at which sleeps are sampled as far as is needed to keep their cost down.
  void tend_instants();

  const lf_blame_control& control() const;
  Losses losses() const;
  const Tracker& tracker() const { return tracker_; }
  const kernel::FollowedTarget& target() const { return target_; }

  const Options options;
  const std::shared_ptr<const LiveMachine> machine;
  const std::shared_ptr<const Selection> selection;

 private:
  static int receive(void* self, void* bytes, std::size_t size);
  std::optional<Message> parse(std::string_view bytes);
  template <class Message>
  Message with_user_stack(std::string_view bytes) const;
  std::span<lf_wait_totals> cpus() const;
  std::uint64_t missed_runs() const;
  void start_counting();

  Tracker tracker_;
  kernel::FollowedTarget target_;
  UserStacks* user_stacks_ = nullptr;
  Receiver receiver_;
  std::exception_ptr failure_;  ///< Of the receiver, which must not throw through libbpf.
  SkeletonPtr<blame_bpf> skeleton_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  Mapping totals_;
  std::vector<bpf_program*> hooks_;
  std::vector<LinkPtr> links_;
  std::uint64_t missed_before_ = 0;
  std::optional<kernel::Timers> timers_;
  std::chrono::steady_clock::time_point waits_seen_at_, sleeps_counted_since_;
  std::size_t sleeps_ = 0;
  std::optional<lf_wait_functions> wait_functions_;
  std::uint64_t long_spin_at_ = 0, next_hotplug_check_ = 0, next_futex_check_ = 0;
};

}  // namespace lockfilter::stalls::sample
