#pragma once

#include <array>

#include "bpf/abi/scan.h"
#include "filter/attach/bpf_support.hpp"
#include "kernel/followed_target.hpp"

struct scan_bpf;

namespace lockfilter::stalls::watch {

/// The functions in which a task can wait for a FUSE server, and a signal end that. Some may be inlined.
inline constexpr std::array<std::string_view, LF_CODE_RANGES - 1> fuse_waits{
    "request_wait_answer", "fuse_get_req", "__fuse_request_send", "fuse_simple_request",
    "__fuse_simple_request"};

/// The tasks of our PID namespace. New ones are found by their numbers, which the kernel gives out in order.
class TaskList {
 public:
  TaskList(const LiveMachine& machine, const kernel::FollowedTarget& target, std::uint64_t least_ns,
           double share);
  ~TaskList();

  /// The target's tasks that run, and those that have slept for `least_ns` in a way that may be a wait.
  std::vector<lf_scanned_task> scan();
  /// The threads that the latest scans have found in new waits for locks about as often as `share` would have
  /// it.
  const std::vector<std::uint32_t>& frequent_waiters() const { return frequent_waiters_; }
  /// Passes over a task of the latest scan until it has run again, and whenever it is in its idle_place.
  void set_idle(const lf_scanned_task& task);
  /// A task that is idle is looked at in one of so many scans, which bounds their cost.
  unsigned turns() const { return turns_; }
  /// Call it when the kernel's symbols have changed.
  void use_symbols_of(const LiveMachine& machine);

 private:
  void add_new_tasks();

  SkeletonPtr<scan_bpf> skeleton_;
  std::vector<lf_listed_task> tasks_;
  std::vector<std::uint32_t> frequent_waiters_;
  std::uint32_t next_number_ = 0;
  unsigned scans_until_listing_ = 0, listings_ = 0, turns_ = 1;
};

}  // namespace lockfilter::stalls::watch
