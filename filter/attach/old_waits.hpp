// The waits that began before the tracepoints were attached. bpf/track/old_waits.h is the other half.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "bpf/abi/waits.h"
#include "filter/attach/live_machine.hpp"
#include "filter/compile/tracking.hpp"
#include "kallsyms/struct_reader.hpp"

struct bpf_program;

namespace lockfilter {

struct OldWait {
  Address task = 0;
  std::uint64_t switches = 0;
  Address address = 0;        ///< As lock:contention_begin would have given it,
  unsigned flags = 0;         ///< and these.
  lf_lock_id lock{};          ///< On PREEMPT_RT, that address may be of the rt-mutex inside this.
  std::vector<__u64> frames;  ///< Roughly its stack, leaf first.
  lf_unreported_wait unreported{};
  std::uint64_t since = 0;  ///< By CLOCK_MONOTONIC. It may have begun earlier.
  bool is_spinning = false;
};

/// The function that a waiter sleeps in still needs the lock's address, so that is on its stack. The lock's
/// queue confirms it.
class OldWaitSearch {
 public:
  OldWaitSearch(const kallsyms::Types& types, const kallsyms::Memory& memory,
                const kallsyms::Functions& functions)
      : structs_{types, memory}, functions_(functions) {}

  struct Sleeper {
    Address task = 0;
    std::uint64_t switches = 0;
    std::span<const __u64> callers;  ///< The innermost frames outside the scheduler and the locks.
    std::span<const __u64> words;    ///< Its stack, or the top of that.
  };

  std::optional<OldWait> find(const Sleeper& sleeper);
  /// It also finds a task that spins for one.
  std::optional<OldWait> find_on_rt_mutex(const Sleeper& sleeper) const;

 private:
  struct Queue;

  std::optional<OldWait> find_in(const Queue& queue, const Sleeper& sleeper);
  std::optional<OldWait> find_wait_for_readers(const Sleeper& sleeper) const;
  OldWait wait_of(const Sleeper& sleeper, lf_lock_id lock, unsigned flags) const;
  bool sleeps_in(const Sleeper& sleeper, std::string_view prefix) const;
  std::string_view name_at(Address address) const { return functions_.name_at(address); }
  std::string_view lock_function_of(const Sleeper& sleeper) const;
  std::set<Address> waiters(const Queue& queue, Address lock) const;
  bool is_on_stack(Address address, Address task) const;

  kallsyms::StructReader structs_;
  const kallsyms::Functions& functions_;
  std::map<std::pair<Address, std::string_view>, std::set<Address>> waiters_;  ///< By address and type.
};

lf_wait_functions wait_functions_of(const LiveMachine& machine);
/// Reads a sleeper's futex, which BPF could not, to tell what it is. Returns whether it could be read.
bool classify_futex(lf_unreported_wait& wait, Address mm, const UserMemory& memory);

/// None if the kernel hides its addresses.
std::vector<OldWait> find_old_waits(const Tracking& tracking, const bpf_program* find_sleepers);

/// Puts one in the table, unless its task has run since it was found.
void adopt(const OldWait& wait, const bpf_program* adopt_wait);

}  // namespace lockfilter
