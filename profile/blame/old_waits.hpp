#pragma once

#include <map>
#include <optional>
#include <set>

#include "bpf/blame.h"
#include "filter/attach/live_machine.hpp"
#include "profile/blame/names.hpp"

namespace lockfilter::blame {

/// Finds the lock that a task was waiting for before the tracepoints were attached. The function that it
/// sleeps in still needs the lock's address, so that is on its stack; the lock's queue confirms it.
class OldWaits {
 public:
  struct Wait {
    Address lock = 0;
    unsigned flags = 0;  ///< As lock:contention_begin would have given them.
  };

  OldWaits(const LiveMachine& machine, const Functions& functions)
      : machine_(machine), functions_(functions) {}

  std::optional<Wait> find(const lf_sleeper& sleeper);

 private:
  struct Queue;
  std::optional<Wait> find_on_realtime(const lf_sleeper& sleeper) const;
  std::set<Address> waiters(const Queue& queue, Address lock) const;
  bool is_on_stack(Address address, Address task) const;
  /// 0 if it cannot be read.
  Address word(Address object, std::string_view type, std::string_view path) const;

  const LiveMachine& machine_;
  const Functions& functions_;
  std::map<std::pair<std::string_view, Address>, std::set<Address>> waiters_;  ///< By type and address.
};

}  // namespace lockfilter::blame
