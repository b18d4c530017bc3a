// The waits that began before the tracepoints were attached. bpf/track/old_waits.h is the other half.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "bpf/abi/waits.h"
#include "filter/attach/live_machine.hpp"
#include "kallsyms/struct_reader.hpp"

struct bpf_program;

namespace lockfilter {

struct OldWait {
  Address task = 0;
  std::uint64_t switches = 0;
  Address address = 0;        ///< As lock:contention_begin would have given it,
  unsigned flags = 0;         ///< and these.
  std::vector<__u64> frames;  ///< Roughly its stack, leaf first.
};

/// The function that a waiter sleeps in still needs the lock's address, so that is on its stack. The lock's
/// queue confirms it.
class OldWaitSearch {
 public:
  OldWaitSearch(const kallsyms::Types& types, const kallsyms::Memory& memory,
                const kallsyms::Functions& functions)
      : structs_{types, memory}, functions_(functions) {}

  std::optional<OldWait> find(const lf_sleeper& sleeper);

 private:
  struct Queue;

  std::optional<OldWait> find_on_realtime(const lf_sleeper& sleeper) const;
  OldWait wait_of(const lf_sleeper& sleeper, Address lock, unsigned flags) const;
  std::set<Address> waiters(const Queue& queue, Address lock) const;
  bool is_on_stack(Address address, Address task) const;

  kallsyms::StructReader structs_;
  const kallsyms::Functions& functions_;
  std::map<std::pair<std::string_view, Address>, std::set<Address>> waiters_;  ///< By type and address.
};

/// None if the kernel hides its addresses.
std::vector<OldWait> find_old_waits(const LiveMachine& machine, const bpf_program* find_sleepers);

/// Puts one in the table, unless its task has run since it was found.
void adopt(const OldWait& wait, const bpf_program* adopt_wait);

}  // namespace lockfilter
