#pragma once

#include <functional>
#include <map>
#include <optional>

#include "stalls/model/chains.hpp"
#include "stalls/model/locks.hpp"
#include "stalls/model/sleeps.hpp"
#include "stalls/model/stacks.hpp"

namespace lockfilter::stalls {

/// A task that waited for a lock, in one mode and one operation.
struct Waiter {
  TaskId task;
  std::uint16_t activity_flags = 0, syscall = 0;
  bool reads = false;

  auto operator<=>(const Waiter&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// A lock that a holder waited for in turn.
struct Awaited {
  LockId lock;
  ObjectPtr object;
  bool reads = false;  ///< It is known only of a percpu-rwsem.

  auto operator<=>(const Awaited&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// What a sample found of one lock.
struct Holding {
  /// A holder's lf_task_state, which the rest is for; or LF_HANDOFF or one of the findings after it.
  unsigned state = LF_UNKNOWN_HOLDER;
  TaskId task;
  std::optional<Awaited> awaited;
  Stack stack;
  /// If all these samples fell in one long sleep, the task's count of context switches then.
  std::optional<std::uint64_t> sleep;
  SleepKindPtr kind;  ///< If it sleeps for something else than `awaited`, and has a clock.
  bool is_unseen = false;
  std::uint32_t last_of_readers = 0;  ///< As in a Link.

  auto operator<=>(const Holding&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// Who or what kept a lock from its waiters.
struct HoldingChain : Holding {
  /// What was found meanwhile of the lock that it waited for, and so on.
  std::vector<std::pair<Holding, lf_evidence>> beyond;

  const Holding& last() const { return beyond.empty() ? *this : beyond.back().first; }
  auto operator<=>(const HoldingChain&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
};

/// The time that one or more samples stand for.
struct Weight {
  std::uint64_t begin = UINT64_MAX, end = 0, samples = 0;
  double span = 0, waiting = 0;  ///< For one waiter, and for all.

  static Weight of(const lf_lock_sample& sample);
  Weight& operator+=(const Weight& other);
  Weight operator*(double part) const { return {begin, end, samples, span * part, waiting * part}; }
};

/// That a holder held up a lock's waiters.
struct Attribution {
  LockId lock;
  HoldingChain holder;
  lf_evidence evidence = LF_BY_OWNER;
  Weight weight;
};

struct Share {
  double ns = 0;
  lf_evidence evidence = LF_BY_OWNER;
};

/// The waiting for one lock. Its total is exact, and its holders are sampled.
struct Account {
  std::uint64_t waits = 0, unfinished_waits = 0, wait_ns = 0, longest_ns = 0;
  std::uint64_t unsampled_ns = 0;
  std::map<Waiter, std::uint64_t> victims;
  Locks::Description description;
  bool is_spinning_lock = false;

  std::uint64_t samples = 0;
  std::map<HoldingChain, Share> sampled;

  void add(const lf_wait_total& waits_of_one_task);
  void add(const HoldingChain& holder, Share share);
  /// Divides exactly wait_ns, in whole nanoseconds, in proportion to the samples. What they cannot support
  /// goes to an unknown holder.
  std::map<HoldingChain, Share> divide() const;
};

/// An account for each lock, in bounded memory. When that is full, the lighter half of what fills it is
/// forgotten.
class Accounts {
 public:
  struct Limits {
    std::size_t locks = 20'000, holders = 100'000, victims = 100'000;  ///< Together, under 100 MB.
  };

  explicit Accounts(Limits limits) : limits_(limits) {}

  void add_waits(LockId lock, const Locks::Description& description, const lf_wait_total& waits,
                 bool is_unfinished);
  void add_holder(LockId lock, const HoldingChain& holder, Share share, std::uint64_t samples);

  void keep_if(const std::function<bool(LockId, const Account&)>& is_wanted) {
    std::erase_if(accounts_, [&](const auto& entry) { return !is_wanted(entry.first, entry.second); });
  }

  const std::map<LockId, Account>& all() const { return accounts_; }
  /// The waiting for locks that were forgotten.
  std::uint64_t forgotten_ns() const { return forgotten_ns_; }
  /// Holders whose share was made an unknown holder's.
  std::uint64_t forgotten_holders() const { return forgotten_holders_; }

  std::uint64_t idle_ns = 0;  ///< Timed as waiting, for futexes that turned out to be no locks.

 private:
  Account& account_for(LockId lock);
  void forget_least_locks();
  void forget_least_holders();
  void forget_least_victims();

  Limits limits_;
  std::map<LockId, Account> accounts_;
  std::size_t holder_count_ = 0, victim_count_ = 0;
  std::uint64_t forgotten_ns_ = 0, forgotten_holders_ = 0;
};

}  // namespace lockfilter::stalls
