#pragma once

#include <set>

#include "stalls/attribution/account.hpp"
#include "stalls/attribution/latest_by_key.hpp"
#include "stalls/model/snapshot.hpp"

namespace lockfilter::stalls {

/// The samples of locks that record no holder, kept until a release says whose they were.
///
/// Say a writer waits for a reader R. Each CPU's timer reports the task that it interrupts, as one that may
/// be the holder, and one CPU also reports that the lock is held at all. When R lets go, it gets
/// the samples in which it ran, and with those of the second kind that fell while it was off the CPU. The
/// rest are dropped.
class UnnamedHolds {
 public:
  /// Takes a sample which says that the lock is held. Returns what is now known to stay unnamed.
  std::vector<Attribution> add(LockId lock, const lf_lock_sample& sample);
  /// Takes a sample of a running task that may be the holder, once its stack has come.
  void add_running(LockId lock, const lf_lock_sample& sample, Stack stack);
  /// Takes what a task did off the CPU. A release names the holder only afterwards, and this tells what it
  /// did.
  void add_off_cpu(const lf_off_cpu_interval& interval, std::optional<Awaited> awaited, Stack stack);
  std::vector<Attribution> release(LockId lock, const lf_release& release);
  /// Takes a release by whoever completed an I/O. The lock was held for that, and not by any task.
  std::vector<Attribution> end_io(LockId lock, const lf_release& release);

  bool has_samples_of(LockId lock) const;
  /// All that is kept, as the attributions of a holder with that state.
  std::vector<Attribution> attributed_to(unsigned state) const;
  /// The same where a snapshot has found a holder, which is named as if it had let go. LF_NAMED_BY_RELEASE is
  /// left for the samples that only the snapshot can explain.
  std::vector<Attribution> attributed_by(const Snapshot& snapshot) const;
  void clear();

 private:
  struct Instant {
    Weight weight;
    std::uint32_t holders,
        unnamed;            ///< How many held the lock then, and how many of those have yet to let go.
    std::uint32_t readers;  ///< Before 7.3, only the last of them counts as a holder.
  };
  struct Hold {
    std::uint64_t since = 0;
    std::vector<Instant> instants;
    std::map<std::pair<std::uint32_t, Stack>, Weight> running;  ///< By thread ID, and divided by the holders.
    std::set<std::uint32_t> releasers;

    Attribution unknown(LockId lock, unsigned finding = LF_UNKNOWN_HOLDER) const;
    /// How many held it, if for much of the time that was more than will be named. Otherwise 0.
    std::uint32_t unnamed_readers() const;
    void halve_instants();
  };
  struct Interval {
    std::uint64_t left, woken, returned;
    unsigned state, woken_state;
    std::optional<Awaited> awaited;
    Stack stack;
  };

  /// What a task was doing at that time, but for which task it is. Nothing if it was not known to be off the
  /// CPU.
  std::optional<Holding> off_cpu_at(std::uint32_t tid, std::uint64_t time) const;
  std::map<Holding, Weight> weights_of(const Hold& hold, const Snapshot::Entry& holder,
                                       std::uint64_t taken_at) const;

  static constexpr std::size_t max_intervals = 100'000;
  std::map<LockId, Hold> holds_;
  LatestByKey<std::uint32_t, Interval> history_{max_intervals};  ///< By thread ID.
  std::uint64_t forgotten_until_ = 0;  ///< Intervals that ended up to then are no longer in the history.
};

}  // namespace lockfilter::stalls
