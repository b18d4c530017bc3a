#pragma once

#include "bpf/abi/why.h"
#include "kernel/followed_target.hpp"

struct why_bpf;

namespace lockfilter::stalls::snapshot {

/// The BPF programs that look at tasks and locks. None of them is attached to an event.
class KernelReader {
 public:
  /// Of the kernel's locks, this waits only for uts_sem, but load() can wait for several.
  explicit KernelReader(const kernel::FollowedTarget& target);
  ~KernelReader();
  void load();

  /// Without them, it finds few of the waits that the kernel does not report.
  void use(const lf_wait_functions& wait_functions) const;

  /// Those of our PID namespace.
  std::vector<lf_task_view> tasks() const;
  /// Any other, with no stack.
  lf_task_view task_at(Address task) const;
  bool is_still_asleep(Address task, std::uint64_t started, std::uint64_t switches) const;
  bool is_still_asleep(const lf_task_view& task) const {
    return is_still_asleep(task.task, task.id.started, task.switches);
  }
  std::optional<lf_lock_view> lock(const lf_lock_id& lock) const;
  /// For a futex: the task that its mutex names, LF_OWNER_HAS_EXITED, LF_OWNER_IS_IN_PARENT or 0.
  Address owner(const lf_task_view& waiter, const lf_unreported_wait& wait) const;
  lf_user_context user_context(const lf_task_view& task) const;

 private:
  SkeletonPtr<why_bpf> skeleton_;
};

}  // namespace lockfilter::stalls::snapshot
