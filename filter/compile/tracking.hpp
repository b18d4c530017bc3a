#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bpf/abi/tracking.h"
#include "filter/compile/machine.hpp"

namespace lockfilter {

/// What the kernel's side has to keep track of, for a filter or for blame. A Tracker carries it out.
struct Tracking {
  std::shared_ptr<const Machine> machine;
  std::vector<std::string> warnings;

  lf_machine facts{};
  lf_watches watches{};
  unsigned deferred_classes =
      0;  ///< If any, these are all that is watched, and the caller hooks them when it needs to.
  std::vector<std::uint64_t> early_keys;  ///< For lf_shared.early.

  std::vector<std::pair<std::string, Machine::Module>> modules;
  struct AddressSpace {
    int pid;
    Address mm;
    std::string lock;  ///< The name of the one that is in it.
  };
  std::vector<AddressSpace> address_spaces;
  std::vector<std::pair<int, Address>>
      pthread_mutexes;                  ///< Their processes and addresses, for lf_shared.pthread_owners.
  bool wants_any_futex = false;         ///< If not, only those of `address_spaces` matter.
  std::vector<Machine::Pinned> pinned;  ///< The objects at which paths to locks start.
  unsigned object_test_count = 0;       ///< In `facts`.

  void warn(std::string warning);
  /// Has the hooks record holds of this class: of only the lock at `where`, if nothing else asks for more.
  void watch(lf_class lock_class, const lf_location& where);
  bool needs_hooks() const { return watches.classes != 0 || keeps_waits(); }
  bool keeps_waits() const { return watches.waits || watches.contended; }
  /// Whether the hooks keep a row for each task, rather than only for each CPU.
  bool keeps_task_rows() const { return (watches.classes & ~LF_CPU_CLASSES) != 0; }
  /// If not, each is named and has an entry in lf_shared.spin_holders.
  bool keeps_spinlocks_in_rows() const {
    return watches.of_class[LF_SPIN].count == 0 || LF_IS(LF_SPIN, watches.timed);
  }
};

}  // namespace lockfilter
