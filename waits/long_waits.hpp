#pragma once

#include <deque>

#include "waits/account.hpp"

namespace lockfilter::waits {

/// One wait, explained only by what was seen during it.
struct LongWait {
  LockId lock;
  std::uint64_t ended = 0;
  Account account;
};

/// The latest charges, by time.
class Timeline {
 public:
  void add(const Charge& charge);
  /// `pending` are charges that have not been added yet.
  Account explain(LockId lock, const lf_wait_total& wait, const std::vector<Charge>& pending) const;

 private:
  struct Entry {
    Charge charge;
    std::uint64_t latest_end = 0;  ///< Of this one and all before it.
  };

  std::deque<Entry> entries_;
  std::uint64_t forgotten_until_ = 0;
};

}  // namespace lockfilter::waits
