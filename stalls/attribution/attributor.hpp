#pragma once

#include <utility>
#include <variant>

#include "stalls/attribution/sleep_accounts.hpp"
#include "stalls/attribution/timeline.hpp"
#include "stalls/attribution/totals.hpp"
#include "stalls/attribution/unnamed_holds.hpp"

namespace lockfilter::stalls {

/// What the kernel sends. An lf_wait_total here is the last reading of its slot.
using Message = std::variant<lf_wait_total, lf_lock_sample, lf_release, lf_off_cpu_interval, lf_running_stack,
                             lf_waiter_stack, ReportedSleep, lf_wake_up, lf_cpu_use>;

/// Joins the kernel's reports into an account for each lock. It does no I/O, so reports can be replayed to
/// it.
class Attributor {
 public:
  /// If `one_by_one`, each total is one long wait, and only those count.
  Attributor(KernelFacts& kernel, bool one_by_one, Accounts::Limits limits = {},
             SleepAccounts::Options sleeps = {});

  Attributor(const Attributor&) = delete;
  Attributor& operator=(const Attributor&) = delete;

  void add(const Message& report);
  /// A slot that is still growing.
  void add_reading(const lf_wait_total& reading);

  /// Whether a long wait has ended, and a stack that would explain it has not come.
  bool wants_stacks() const { return !ended_.empty() && !awaiting_stack_.empty(); }
  /// Whether a holder was found waiting. It is best followed once the stacks that are outstanding have come.
  bool has_holders_to_follow() const;
  /// Attributes the time for which holders waited to those that they waited for.
  void follow_holders();
  /// Whether a release would explain one of these waits.
  bool awaits_release(const std::vector<lf_wait_total>& unfinished) const;
  /// When a sample last found a holder that only its release can name.
  std::uint64_t last_unnamed_sample() const { return last_unnamed_sample_; }
  /// Leaves the unnamed holders unknown, once the kernel keeps no history and so reports no releases.
  void give_up_on_releases();

  /// It names the holders that have yet to let go. May be null.
  void use(std::shared_ptr<const Snapshot> snapshot) { snapshot_ = std::move(snapshot); }
  Usage& usage() { return usage_; }
  /// The devices that the target and its holders have waited for at some length, since the last call.
  std::set<std::string> take_slow_devices();

  /// Whether a long wait has timed out, and may yet go on with a retry.
  bool awaits_retries() const { return !timed_out_.empty(); }
  /// Ends those that have had no retry. Returns the others that are not among the `unfinished`, which were
  /// listed after `time` and before the latest reports.
  std::vector<lf_wait_total> between_retries(const std::vector<lf_wait_total>& unfinished,
                                             std::uint64_t time);

  /// Enters the long waits that have ended in the accounts, and returns them.
  std::vector<LongWait> take_long_waits();
  /// The same waits as take_long_waits(), for a caller that enters and explains them itself.
  std::vector<lf_wait_total> take_ended() { return std::exchange(ended_, {}); }
  /// The waits that were not long, since the last call: a sum for each task, lock and system call.
  std::vector<lf_wait_total> take_short_waits();
  /// Waits that go on, as if they ended now.
  std::vector<LongWait> explain(const std::vector<lf_wait_total>& unfinished) const;
  LongWait without_holders(const lf_wait_total& wait) const;
  /// The accounts as they stand with those. It changes nothing, so it can be asked at any time.
  Accounts accounts_with(const std::vector<lf_wait_total>& unfinished) const;

  /// Who held a lock between those times, and the locks that those waited for.
  std::vector<Attribution> holdings_of(LockId lock, std::uint64_t begin, std::uint64_t end) const {
    return timeline_.holdings(lock, begin, end, pending_by_time());
  }
  const std::deque<Wakers::Interval>& intervals_of(const Task& task) const {
    return wakers_.intervals_of(task);
  }
  LockId lock_of(const lf_wait_total& waits) const { return locks_.id_of(waits.lock, waits.end); }
  /// Whether they are for a futex that is no lock.
  bool is_idle(const lf_wait_total& waits) const;

  /// Whether that interval is a wait for a lock which the kernel's side has timed.
  bool is_for_lock(const lf_off_cpu_interval& interval) const {
    return awaited_in(interval.awaited, interval.returned).has_value();
  }
  /// Of a sleep that goes on. Null if it is such a wait.
  SleepKindPtr kind_of(const ReportedSleep& sleep);
  bool awaits_polled_lock(std::uint64_t since) const { return sleeps_.awaits_polled_lock(since); }
  bool has_doubtful_lock() const { return sleeps_.has_doubtful_lock(); }
  /// Whether any of the target's sleeps has had that cause.
  bool has_slept_for(Cause cause) const { return causes_.contains(cause); }
  /// Takes the holders that a snapshot names for the sleeps that it falls in.
  void add(const Snapshot& snapshot) { wakers_.add(snapshot); }
  /// Takes the sleeps that have not ended with the run.
  void finish(const std::vector<ReportedSleep>& open);
  /// Divides the target's time. Its sleeps for runtimes' locks go to `accounts`.
  Times times(std::vector<lf_times> parts, Accounts& accounts, const Run& run) const;

  std::uint64_t dropped_stacks() const { return stacks_.dropped(); }

 private:
  /// The samples of a task while its stack, which comes later, stays the same.
  struct AwaitingStack {
    bool is_running = false;
    std::uint64_t time_or_switches = 0;
    Stack fetched;  ///< Earlier in the same sleep. It serves if the kernel never reports the end of that.
    std::vector<Attribution> attributions;
    std::vector<lf_lock_sample> unnamed;

    Attribution completed(Attribution attribution, const Stack& stack) const;
  };

  void take(const lf_wait_total& total);
  void take(const lf_lock_sample& sample);
  void take(const lf_release& release);
  void take(const lf_off_cpu_interval& interval);
  void take(const lf_running_stack& stack);
  void take(const lf_waiter_stack& stack) { locks_.describe(stack); }
  void take(const ReportedSleep& sleep) { count(sleep, remember(sleep)); }
  void take(const lf_wake_up& wake_up) { wakers_.add(wake_up); }
  void take(const lf_cpu_use& use);
  void note_device(const Stack& stack, double ns);
  void add_short_waits(const lf_wait_total& waits);
  Wakers::Interval remember(const ReportedSleep& sleep);
  void count(const ReportedSleep& sleep, const Wakers::Interval& interval);

  AwaitingStack& await_stack(const lf_lock_sample& sample, bool is_running);
  void supply_stack(std::uint32_t tid, bool is_running, std::uint64_t time_or_switches, const Stack& stack);
  void settle(AwaitingStack& awaiting, const Stack& stack);
  void enter(Attribution attribution);
  void enter(const lf_wait_total& reading, bool is_done);
  std::optional<Awaited> awaited_in(const lf_lock_id& lock, std::uint64_t time) const;
  void enter_waits(Accounts& accounts, const lf_wait_total& waits, bool is_unfinished) const;
  std::vector<Attribution> pending() const;
  Timeline pending_by_time() const;
  LongWait explain(const lf_wait_total& wait, const Timeline& pending) const;

  KernelFacts& kernel_;
  bool one_by_one_;
  std::uint64_t over_;
  Locks locks_;
  Stacks stacks_;
  Totals totals_;
  UnnamedHolds unnamed_;
  std::unordered_map<std::uint32_t, AwaitingStack> awaiting_stack_;  ///< By thread ID.
  Accounts accounts_;
  Wakers wakers_{kernel_};
  SleepAccounts sleeps_;
  std::set<Cause> causes_;
  Timeline timeline_;
  std::vector<Attribution> unfollowed_;  ///< Of holders that waited, and not yet in the accounts.
  std::vector<lf_wait_total> ended_;
  std::map<std::uint32_t, lf_wait_total> timed_out_;  ///< By thread ID.
  std::map<std::tuple<std::uint32_t, LockId, std::uint16_t, bool>, lf_wait_total> short_waits_;
  std::shared_ptr<const Snapshot> snapshot_;
  Usage usage_;
  std::map<std::string, double> device_waits_;
  std::uint64_t last_unnamed_sample_ = 0;
};

}  // namespace lockfilter::stalls
