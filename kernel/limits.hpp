#pragma once

#include <map>
#include <vector>

#include "kallsyms/struct_reader.hpp"
#include "kernel/cgroups.hpp"
#include "kernel/limit.hpp"

namespace lockfilter::kernel {

/// Reads cgroups' limits from the kernel's structs. Reading cgroupfs could wait for cgroup_mutex.
class Limits {
 public:
  enum Direction { reads, writes };

  /// Bios that io.max holds back.
  struct Queue {
    Address throttle;  ///< Their throtl_grp.
    Direction direction;
    std::vector<Address> bios;
  };

  Limits(const LiveMachine& machine, Cgroups& cgroups)
      : machine_(machine), cgroups_(cgroups), structs_{machine.kernel().types(), machine.memory()} {}

  Limit cpu_max(Address task_group);
  /// For each task_group above a task that has a cpu.max, the number of periods in which it has run out.
  std::map<Address, int> throttled_periods(Address task) const;

  Limit io_max(Address throttle, Direction direction);
  std::vector<Queue> queues_of(Address disk) const;
  // These are for a task that sleeps in that controller's code. `own` is its css_set.
  Limit io_cost(Address own);
  Limit io_latency(Address own);

  /// For reclaim in that mem_cgroup.
  Limit memory(Address group);
  /// For a task that is made to sleep as its cgroup, or one above, is over memory.high.
  Limit memory_high(Address own);

  std::string path_of(Address cgroup);

 private:
  Limit limit_on_io(Address policy_data, std::string file, std::string value);
  /// The task's state in the controller with that name, such as its blkcg.
  Address state_in(Address own, std::string_view controller) const;
  /// What each policy keeps for a blkcg_gq.
  std::vector<Address> policy_data_of(Address group) const;
  /// What each policy keeps for a task's cgroup, on all disks.
  std::vector<Address> policy_data_in(Address own) const;
  /// `head` is that of a list of throtl_qnodes.
  std::vector<Address> bios_queued_at(Address head) const;

  const LiveMachine& machine_;
  Cgroups& cgroups_;
  kallsyms::StructReader structs_;
};

}  // namespace lockfilter::kernel
