#pragma once

#include <functional>
#include <thread>

#include "bpf/abi/why.h"
#include "kernel/clock.hpp"
#include "kernel/followed_target.hpp"

struct why_bpf;

namespace lockfilter::stalls::snapshot {

/// One pass over the tasks.
struct Pass {
  /// If there are any, it has only these. There may be up to LF_CHOSEN_TASKS.
  std::vector<Address> chosen;
  /// Called now and then, for work that cannot wait. That may include another pass.
  std::function<void()> meanwhile = [] {};
};

/// All that a snapshot or a scan asks about tasks and locks, and the clock that it goes by. The tests make
/// one up.
class KernelReader {
 public:
  virtual ~KernelReader() = default;

  /// The tasks of our PID namespace.
  std::vector<lf_task_view> tasks() const { return tasks_of({}); }
  virtual std::vector<lf_task_view> tasks_of(const Pass& pass) const = 0;
  /// Any other, with no stack.
  virtual lf_task_view task_at(Address task) const = 0;
  /// Whether the task with that start has not run since it had that count of context switches.
  virtual bool has_not_run(Address task, std::uint64_t started, std::uint64_t switches) const = 0;
  bool is_still_asleep(const lf_task_view& task) const {
    return has_not_run(task.task, task.id.started, task.switches);
  }
  virtual std::optional<lf_lock_view> lock(const lf_lock_id& lock) const = 0;
  /// For a futex: the task that its mutex names, LF_OWNER_HAS_EXITED, LF_OWNER_IS_IN_PARENT or 0.
  virtual Address owner(const lf_task_view& waiter, const lf_unreported_wait& wait) const = 0;
  virtual lf_user_context user_context(const lf_task_view& task) const = 0;

  /// By CLOCK_MONOTONIC.
  virtual std::uint64_t now() const = 0;
  virtual void sleep_for(std::chrono::nanoseconds time) const = 0;
};

/// It runs BPF programs by hand. None of them is attached to an event.
class BpfReader : public KernelReader {
 public:
  /// Of the kernel's locks, this waits only for uts_sem, but load() can wait for several.
  BpfReader(const kallsyms::Types& types, const kernel::FollowedTarget& target);
  ~BpfReader() override;
  void load();
  /// Without them, it finds few of the waits that the kernel does not report.
  void use_addresses_of(const LiveMachine& machine) const;

  std::vector<lf_task_view> tasks_of(const Pass& pass) const override;
  lf_task_view task_at(Address task) const override;
  bool has_not_run(Address task, std::uint64_t started, std::uint64_t switches) const override;
  std::optional<lf_lock_view> lock(const lf_lock_id& lock) const override;
  Address owner(const lf_task_view& waiter, const lf_unreported_wait& wait) const override;
  lf_user_context user_context(const lf_task_view& task) const override;
  std::uint64_t now() const override { return kernel::monotonic_time(); }
  void sleep_for(std::chrono::nanoseconds time) const override { std::this_thread::sleep_for(time); }

 private:
  SkeletonPtr<why_bpf> skeleton_;
};

}  // namespace lockfilter::stalls::snapshot
