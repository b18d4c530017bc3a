// Adds up the target's sleeps, each with those who held it up, and tells the idle ones from the stalls.
#pragma once

#include "stalls/attribution/findings.hpp"
#include "stalls/attribution/wakers.hpp"

namespace lockfilter::stalls {

/// Sleeps that have turned out to be waits for a lock.
struct RuntimeWaits {
  LongWait wait;
  lf_wait_total total{};
};

class SleepAccounts {
 public:
  struct Options {
    bool has_no_idle = false;  ///< Whether the user has named the threads.
    std::uint64_t over = 0;    ///< If not 0, waits for locks that are this long are also kept one by one.
  };

  SleepAccounts(const Wakers& wakers, Options options) : wakers_(wakers), options_(options) {}

  void add(const Wakers::Interval& sleep);
  /// Takes in the waits that may yet have gone on with a retry.
  void finish();
  /// Whether a task polls for a lock, whose holder only a snapshot can name.
  bool awaits_polled_lock(std::uint64_t since) const;
  /// Whether a thread has parked in a place where no snapshot has yet told a lock from idling.
  bool has_doubtful_lock() const;

  std::vector<RuntimeWaits> take_long_waits() { return std::exchange(long_waits_, {}); }
  std::vector<RuntimeWaits> waits_for_locks() const;
  /// The others, which add up to `other_ns`. The longest is first.
  std::vector<Sleep> sleeps(std::uint64_t other_ns, KernelFacts& kernel, const Run& run) const;

 private:
  struct Key {
    TaskId task;
    std::uint64_t stack_pointer = 0;
    Stack stack;
    SleepKindPtr kind;
    Ending ending = Ending::unknown;
    bool is_open = false;

    auto operator<=>(const Key&) const = default;  // NOLINT(*nullptr): it means the 0 in <=>.
  };
  struct Entry {
    lf_wait_total total{};
    std::uint64_t sampled_ns = 0;  ///< The part of the total that short sleeps stand for.
    Account account;
  };
  using Entries = std::map<Key, Entry>;

  void enter(std::span<const Wakers::Interval> tries);
  Idleness idleness_where_ended(const Key& key, const Entry& entry) const;
  Idleness idleness_of(Entries::const_iterator entry) const;
  bool is_for_lock(Entries::const_iterator entry) const;

  const Wakers& wakers_;
  const Options options_;
  std::map<TaskId, std::vector<Wakers::Interval>> tries_;
  Entries entries_;
  std::size_t holder_count_ = 0;
  std::vector<RuntimeWaits> long_waits_;
};

}  // namespace lockfilter::stalls
