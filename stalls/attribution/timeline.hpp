#pragma once

#include "stalls/attribution/wakers.hpp"

namespace lockfilter::stalls {

/// One wait, explained only by what was seen during it.
struct LongWait {
  LockId lock;
  std::uint64_t ended = 0;
  Account account;
};

/// The latest attributions, by lock and time. Each question also takes the attributions that are still
/// `pending`.
class Timeline {
 public:
  /// `wakers` carry a chain on from a holder whose sleep is for no lock.
  explicit Timeline(std::size_t longest = SIZE_MAX, const Wakers* wakers = nullptr)
      : entries_(longest), wakers_(wakers) {}

  void add(const Attribution& attribution);
  /// Divides an attribution whose holder waited among those who held that lock meanwhile, and so on.
  std::vector<Attribution> follow(const Attribution& attribution, const Timeline& pending) const;
  Account explain(LockId lock, const lf_wait_total& wait, const Timeline& pending) const;
  /// The attributions for a lock in an interval, and those for the locks that its holders waited for, and so
  /// on.
  std::vector<Attribution> holdings(LockId lock, std::uint64_t begin, std::uint64_t end,
                                    const Timeline& pending) const;

 private:
  struct Entry {
    Attribution attribution;
    std::uint64_t latest_end = 0;  ///< Of this one and all before it.
  };

  /// The part of each attribution that falls in the interval.
  std::vector<Attribution> during(LockId lock, std::uint64_t begin, std::uint64_t end,
                                  const Timeline& pending, bool with_next_sample = false) const;
  void follow(const Attribution& attribution, const Timeline& pending, double least,
              std::vector<Attribution>& parts) const;

  LatestByKey<LockId, Entry> entries_;
  const Wakers* wakers_;
  std::uint64_t forgotten_until_ = 0;
};

}  // namespace lockfilter::stalls
