#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>

#include "bpf/blame.h"
#include "bpf/state.h"
#include "filter/attach/live_machine.hpp"
#include "lockfilter/kernel.hpp"
#include "profile/blame/findings.hpp"
#include "profile/perfdata/kernel_functions.hpp"

namespace lockfilter::blame {

using Words = std::span<const __u64>;

/// The running kernel's functions.
class Functions {
 public:
  Functions();

  bool are_hidden() const { return functions_.empty(); }
  /// Its start, or the address itself if it is in no known function.
  Address start_of(Address address) const;
  std::string name_of(Address address) const;
  /// Whether it is in the scheduler or in the code of a lock.
  bool is_waiting_code(Address address) const;
  /// Whether any of `words` is in such code, in a function whose name starts with `prefix`.
  bool mentions(Words words, std::string_view prefix) const;

 private:
  perfdata::KernelFunctions functions_;
  Address scheduler_start_, scheduler_end_, locks_start_, locks_end_;
};

/// A lock, as accounts are kept for it.
struct LockKey {
  Address address = 0;
  LockKind kind = LockKind::mutex;
  std::uint32_t process = 0;  ///< For an mmap_lock.

  auto operator<=>(const LockKey&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// Tells what lock an address is, from the kernel's symbols and from the stack of a task that waited for it.
class LockNames {
 public:
  LockNames(const Kernel& kernel, const LiveMachine& machine, const Functions& functions);

  /// `frames` are those of a waiter, leaf first.
  void introduce(Address lock, Words frames);
  bool is_introduced(Address lock) const { return introductions_.contains(lock); }
  LockKey key_of(const lf_lock_id& lock) const;
  /// The function that was first seen to wait for it, or 0.
  Address caller_of(const lf_lock_id& lock) const;

  /// Sets the name, the kind and the address.
  void name(const LockKey& key, LockBlame& blame);

 private:
  struct Introduction {
    Address caller = 0;
    std::optional<LockKind> kind;  ///< On PREEMPT_RT, whose tracepoints report several alike.
  };
  Introduction introduction_of(Address lock) const;
  const Lock* find_static(const LockKey& key);

  const Kernel& kernel_;
  const LiveMachine& machine_;
  const Functions& functions_;
  bool realtime_;
  std::unordered_map<Address, Introduction> introductions_, older_introductions_;
  std::optional<std::multimap<Address, Lock>> static_locks_;
};

}  // namespace lockfilter::blame
