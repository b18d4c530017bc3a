#pragma once

#include <span>
#include <string>
#include <string_view>

#include "bpf/abi/activity.h"

namespace lockfilter::report {

/// The names on a stack, leaf first.
using Calls = std::span<const std::string_view>;

struct Operation {
  /// A system call, the function of a work item or a kernel thread, or "fault". Empty if it is none of these.
  std::string name;
  std::string detail;  ///< A netlink message type or an ioctl, or empty.

  std::string text() const { return detail.empty() ? name : name + " " + detail; }
};

/// Where the task's own words are not known, as in perf's recordings, it goes by the stack alone.
Operation operation_of(const lf_activity& activity, Calls kernel);

/// Whether a system call's first argument is the descriptor that it works on.
bool works_on_descriptor(std::string_view syscall);

/// A kernel function without the suffix of a piece that the compiler split off, such as ".part.0".
inline std::string_view whole_function(std::string_view name) { return name.substr(0, name.find('.')); }

/// Whether a kernel function is at the top of any task that is off the CPU, and so says nothing about one.
bool is_scheduler(std::string_view function);
/// Without the outermost frames that only start a program or a thread, or enter the kernel. It leaves at
/// least one.
Calls without_start_up(Calls calls, bool in_kernel);

}  // namespace lockfilter::report
