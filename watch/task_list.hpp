#pragma once

#include "bpf/abi/sweep.h"
#include "filter/attach/bpf_support.hpp"
#include "session/followed_target.hpp"

struct sweep_bpf;

namespace lockfilter::watch {

/// The tasks of our PID namespace. New ones are found by their numbers, which the kernel gives out in order.
class TaskList {
 public:
  TaskList(const LiveMachine& machine, const session::FollowedTarget& target, std::uint64_t least_ns);
  ~TaskList();

  /// The target's tasks that run, and those that have slept for `least_ns` in a way that may be a wait.
  std::vector<lf_swept_task> sweep();

 private:
  void add_new_tasks();

  SkeletonPtr<sweep_bpf> skeleton_;
  std::vector<lf_listed_task> tasks_;
  std::uint32_t next_number_ = 0;
  unsigned sweeps_until_listing_ = 0;
};

}  // namespace lockfilter::watch
