// What blame has found, with everything named.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "waits/look.hpp"
#include "waits/timeline.hpp"
#include "waits/times.hpp"

namespace lockfilter::waits {

struct Holder : Link {
  std::uint64_t blamed_ns = 0;
  /// For a holder that waited, parts of that time, each with this holder as its first link.
  std::vector<Chain> chains;
  std::uint64_t handoff_ns = 0;  ///< The part for which the lock that it waited for was changing hands.

  /// The same for two that make one row.
  std::string row_key() const;
};

/// Waiting in one operation and one mode.
struct Request {
  std::string operation;  ///< Empty if it is not known.
  bool reads = false;
  std::uint64_t wait_ns = 0;
};

struct Victim {
  Task task;
  std::uint64_t wait_ns = 0;
  std::vector<Request> requests;  ///< They add up to that.
};

/// The holders' time, handoff_ns and unknown_ns add up to wait_ns. Lists are sorted, largest first.
struct LockBlame {
  NamedLock lock;
  std::string slab_cache, waited_in;  ///< For a lock with no better name than its address. May be empty.
  /// Whether some of its holders are not known, and the hooks that --lock would attach might tell.
  bool needs_tracking = false;

  std::uint64_t waits = 0, unfinished_waits = 0, samples = 0;
  std::uint64_t wait_ns = 0, longest_ns = 0, handoff_ns = 0, unknown_ns = 0;
  std::vector<Holder> holders;
  /// The parts of unknown_ns for which no task held it, by Link::wait_without_holder()'s causes.
  std::map<Cause, std::uint64_t> without_holder_ns;
  std::shared_ptr<const Suspects> suspects;  ///< For a holder that had not let go by the end.
  std::vector<Victim> victims;
};

struct LongWaitBlame {
  std::uint64_t ended_ns = 0;  ///< From the start of the run.
  LockBlame blame;             ///< Of this one wait.
};

struct Losses {
  std::uint64_t untimed_waits = 0;    ///< Left out altogether.
  std::uint64_t unsampled_waits = 0;  ///< Counted, with an unknown holder.
  std::uint64_t lost_wait_ns = 0;     ///< Timed, but not under any lock.
  std::uint64_t lost_samples = 0;
  std::uint64_t missed_hooks = 0;
  std::uint64_t unclocked_switches = 0;

  Losses& operator+=(const Losses& more);
  Losses operator-(const Losses& earlier) const;
};

struct Findings {
  std::uint64_t duration_ns = 0;
  std::uint64_t wait_ns = 0;     ///< For all locks, listed or not.
  std::uint64_t lock_count = 0;  ///< Likewise.
  std::vector<LockBlame> locks;
  Losses losses;
  std::optional<Times> times;  ///< Unless the target is every task.

  /// The target's tasks that were stuck at the end, in other waits than those above.
  std::shared_ptr<const Look> look;
  std::vector<Root> stuck;
};

struct Run {
  std::uint64_t started = 0;
  bool selects_locks = false;        ///< Whether --lock was given.
  std::shared_ptr<const Look> look;  ///< From its end, if anything was stuck then.
};

std::vector<Victim> victims_of(const Account& account, KernelFacts& kernel, const Run& run);
LockBlame describe(LockId lock, const Account& account, KernelFacts& kernel, const Run& run);
/// The `count` locks that were waited for most. Of the losses, only those of the accounts themselves.
/// Naming a lock can take long, so it passes over those that are slivers in a run of `duration_ns`.
Findings describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, const Run& run,
                  std::uint64_t duration_ns = 0);

/// Whether waits, neither long nor many, are no stall.
bool is_sliver(std::uint64_t wait_ns, std::uint64_t longest_ns, std::uint64_t duration_ns);

/// All of a lock's waiting that has a known holder or cause, from its likeliest victim on. The heaviest come
/// first.
std::vector<Chain> chains_of(const LockBlame& lock);

}  // namespace lockfilter::waits
