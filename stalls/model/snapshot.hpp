// What one snapshot of the machine has found: which tasks are stuck, and behind whom.
#pragma once

#include <map>

#include "stalls/model/usage.hpp"

namespace lockfilter::stalls {

/// A task that has not run for this long is stuck.
inline constexpr std::uint64_t stuck_after_ns = 100'000'000;

struct Snapshot {
  struct Entry {
    Link link;
    /// The entries of those that it waits for, the likeliest first. Chains follow that one.
    std::vector<std::size_t> next;
    lf_evidence evidence = LF_BY_OWNER;  ///< For the entries in `next`.
    bool is_victim = false;              ///< Stuck, and one of those that were asked about.
    bool may_be_idle = false;            ///< A victim only since the user has named it.
    bool is_in_ordinary_sleep = false;   ///< For a peer, a child or a runtime's lock.
    // What samples know its task by.
    TaskId id{};
    std::uint32_t kernel_tid = 0, kernel_pid = 0;
    std::uint64_t switches = 0;
    std::uint64_t stack_pointer = 0;  ///< The user's, if it has parked in Java.
  };

  std::vector<Entry> entries;
  std::size_t brief_waits = 0;  ///< The target's tasks that were blocked, but ran again.
  std::uint64_t taken_at = 0;   ///< By CLOCK_MONOTONIC. Its ages are as of then.
  std::vector<std::string> warnings;
  Usage usage;  ///< Of the CPUs and disks that its entries wait for.

  /// An entry that waits for the lock at that address. Null if none does.
  const Entry* waiter_for(Address lock) const;
  /// From that entry on. If it is longer than `max_links`, its middle is left out.
  Chain chain_from(std::size_t entry, std::size_t max_links = SIZE_MAX) const;
};

/// The victims whose chains end alike. That is in one task or one cycle, or for tasks that wait for no other,
/// in one device, mount or lock.
struct Stuck {
  struct Waiter {
    Task task;
    std::optional<std::uint64_t> off_cpu_ns;
    std::string operation;
  };

  std::shared_ptr<const Snapshot> snapshot;  ///< The numbers below are of its entries.
  std::vector<std::size_t> tops;             ///< Those that the chains end in. A cycle is cut at one.
  std::map<std::size_t, std::vector<std::size_t>> waiters;  ///< Of each entry in the chains that has some.
  std::vector<std::size_t> victims;                         ///< The longest wait first.
  std::vector<Waiter> longest_waiters;                      ///< The first hundred of those.
  Chain chain;  ///< The longest, with the count and the waiting of all.

  /// For victims of which only one chain is known.
  static Stuck behind(Chain chain);
};

/// The worst first.
std::vector<Stuck> find_stuck(const std::shared_ptr<const Snapshot>& shared);

}  // namespace lockfilter::stalls
