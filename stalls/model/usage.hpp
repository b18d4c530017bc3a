// A CPU, a disk's queue and the allowance of dirty pages have no owner. They have users, each with a share.
#pragma once

#include <map>

#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

/// Adds up what each process has had of those, in bounded memory.
class Usage {
 public:
  /// Pages outlive their writer, and then only a file and a cgroup are left.
  struct Consumer {
    TaskId process;  ///< Any of its threads.
    std::string cgroup, file;

    auto operator<=>(const Consumer&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
  };

  /// It had a CPU for `ns` while the task with that number and start was queued for it.
  void add_cpu(std::uint32_t tid, std::uint64_t started, const TaskId& user, double ns);
  void add(const lf_cpu_use& sample);
  /// `cause` is disk or dirty_throttle.
  void add_bytes(Cause cause, const std::string& device, Consumer user, double bytes);
  void add(const Usage& other);

  /// Gives a link the users of what it waits for, if any are known.
  void name_users(Link& link, KernelFacts& kernel) const;
  /// The other processes that had the CPUs for which the target's tasks were queued.
  Users users_behind_target(KernelFacts& kernel) const { return users_of(of_target, kernel, few_samples_ns); }

 private:
  static constexpr double few_samples_ns = 50e6;  ///< Less tells no shares.
  static constexpr const char* of_target = "target";

  void add(const std::string& resource, Consumer user, double amount);
  Users users_of(const std::string& resource, KernelFacts& kernel, double least = 0) const;

  std::map<std::string, std::map<Consumer, double>> amounts_;  ///< By resource.
  std::size_t entries_ = 0;
};

}  // namespace lockfilter::stalls
