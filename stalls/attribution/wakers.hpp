// What the target and its wakers did at the instants that bpf/blame/sleeps.h samples. From any sleep at any
// of those, it goes to the task that was to end that sleep, to that one's own sleep just then, and so on.
#pragma once

#include "stalls/attribution/account.hpp"
#include "stalls/attribution/latest_by_key.hpp"
#include "stalls/model/snapshot.hpp"

namespace lockfilter::stalls {

/// An lf_sleep, once its user stack has a number.
struct ReportedSleep : lf_sleep {
  std::uint64_t stack_pointer = 0;
  bool is_open = false;  ///< It had not ended.
};

class Wakers {
 public:
  using Links = std::vector<std::pair<Holding, lf_evidence>>;

  struct Waker {
    TaskId task;
    lf_evidence evidence = LF_BY_WAKE;
    std::uint64_t time = 0;
    std::uint64_t complete_since = 0;  ///< From then on, it was on a CPU unless the history says otherwise.
    SleepKindPtr kind;                 ///< If a snapshot has named the lock too.
    std::uint64_t asleep_since = UINT64_MAX, switches = 0;  ///< If that has found it asleep.
  };

  /// One sleep, or the tries of one lock.
  struct Wait {
    std::uint64_t begin = 0, end = 0;
    std::optional<Waker> waker;
    Ending ending = Ending::unknown;
    bool is_open = false;
  };

  /// An off-CPU interval. Its task slept until `woken`, and could run from then on.
  struct Interval {
    lf_task_id id{};
    std::uint64_t left = 0, woken = 0, returned = 0, stack_pointer = 0;
    unsigned instant_bits = 0, woken_state = LF_PREEMPTED;
    Holding holding;
    std::shared_ptr<Wait> wait;
    std::shared_ptr<const Waker> owner;  ///< If the lock has named one as this try ended.
  };

  explicit Wakers(KernelFacts& kernel) : kernel_(kernel) {}

  void add(const lf_wake_up& wake_up);
  Interval add(const ReportedSleep& sleep, Stack stack, std::optional<Awaited> awaited);
  void add(const lf_running_stack& sample, Stack stack);
  /// It names those who are to end the waits that no task has ended, and holders that wake nobody.
  void add(const Snapshot& snapshot);

  /// Those that were sampled, oldest first.
  const std::deque<Interval>& intervals_of(const Task& task) const { return history_.of(task.identity()); }
  /// Of a task that sleeps with that stack.
  const Activity& activity_of(const Stack& stack) const;
  /// For a sleep that goes on.
  SleepKindPtr kind_of(const lf_sleep& sleep, const Stack& stack) { return kind_of(sleep, stack, nullptr); }
  /// With the lock that a snapshot has found it to be for.
  SleepKindPtr kind_of(const Interval& interval) const;
  /// Whether that sleep lies deeper on its task's user stack than one that may have been idle.
  bool is_deeper(const TaskId& task, std::uint64_t stack_pointer) const;
  /// For a place where threads both wait for locks and idle: which of the two a snapshot has found there.
  std::optional<bool> is_lock_at(const TaskId& task, std::uint64_t stack_pointer) const;

  /// At most about `most` of the instants in that time, evenly spread.
  std::vector<std::uint64_t> instants(std::uint64_t begin, std::uint64_t end, std::size_t most) const;
  /// Who kept that task asleep at that instant, and so on.
  Links behind(const Interval& sleep, std::uint64_t instant) const;

  /// Whether a holder's sleep is one that some task may have ended.
  bool may_extend(const Holding& holding) const;
  /// Whether such a holder's sleep has yet to end.
  bool awaits_end(const Attribution& attribution) const;
  /// Divides an attribution among those who ended its last holder's sleeps.
  void extend(const Attribution& attribution, std::vector<Attribution>& parts) const;

 private:
  using Identity = std::pair<std::uint32_t, std::uint64_t>;
  struct RunningSample {
    TaskId task;
    std::uint64_t time = 0;
    Stack stack;
  };
  struct Waking {
    std::uint64_t switches = 0;
    Ending ending = Ending::unknown;
    Waker waker;
    WakerFacts facts;
    bool has_gil_owner = false;
  };

  static Identity identity_of(const TaskId& task) { return {task.tid, task.started}; }
  SleepKindPtr intern(SleepKind kind) const;
  SleepKindPtr kind_of(const lf_sleep& sleep, const Stack& stack, const WakerFacts* waker);
  std::shared_ptr<Wait> wait_of(const Interval& interval) const;
  unsigned instant_bits_since(std::uint64_t time) const;
  const Interval* interval_at(const TaskId& task, std::uint64_t time) const;
  const Waker* named_in(const Interval& sleep, std::uint64_t time) const;
  const Waker* waker_of(const Interval& sleep, std::uint64_t time) const;
  const Waker* holder_of(const Interval& sleep, std::uint64_t time) const;
  const RunningSample* sample_near(const TaskId& task, bool of_others, std::uint64_t time,
                                   const Wait& within) const;
  Holding holding_in(const Interval& interval, std::uint64_t time) const;
  Holding holding_without_sleep(const Waker& waker, std::uint64_t instant, const Wait& within) const;

  static constexpr std::size_t max_intervals = 100'000, max_running = 30'000, max_named = 30'000;
  KernelFacts& kernel_;
  std::unordered_map<std::uint32_t, Waking> wake_ups_;  ///< By thread ID, until that task's sleep comes.
  LatestByKey<Identity, Interval> history_{max_intervals};
  LatestByKey<Identity, RunningSample> running_{max_running};  ///< By process.
  LatestByKey<Identity, Waker> named_{max_named};              ///< By waiter.
  std::map<Identity, std::uint64_t> shallowest_, complete_since_;
  std::map<Identity, std::pair<std::uint64_t, std::string>>
      clients_;  ///< Of idle tasks, with their switches.
  std::map<std::pair<Identity, std::uint64_t>, bool> is_lock_at_;
  std::vector<std::pair<unsigned, std::uint64_t>> instant_bits_until_;  ///< Ever later, and ever fewer.
  std::uint64_t forgotten_until_ = 0;
  mutable std::map<Stack, Activity> activities_;
  mutable std::map<std::string, SleepKindPtr> kinds_;
};

}  // namespace lockfilter::stalls
