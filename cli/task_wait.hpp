// Whether another process's main thread is waiting in the kernel, and for what. This uses /proc alone, since
// loading BPF takes the very locks that the other may be waiting for.
#pragma once

#include <chrono>
#include <string>

namespace lockfilter::cli {

struct TaskWait {
  std::chrono::nanoseconds length{};  ///< For how long it has not run.
  bool is_interruptible = false;      ///< As a wait for a pipe is, and one for a lock or a disk is not.
};

class TaskWatch {
 public:
  /// Call it now and then. A wait counts from the first call that finds it.
  TaskWait check(int proc_number);

 private:
  std::string switches_;
  std::chrono::steady_clock::time_point since_;
};

/// Words to follow "waiting", such as "for uts_sem, it seems, in __do_sys_newuname".
std::string describe_wait(int proc_number);

}  // namespace lockfilter::cli
