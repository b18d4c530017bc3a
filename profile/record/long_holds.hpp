#pragma once

#include <deque>
#include <functional>
#include <map>

#include "profile/record/kept_sample.hpp"

namespace lockfilter::record {

/// Holds samples back until it is known whether they fell in a long hold, and passes on, in their order,
/// those that did.
class LongHolds {
 public:
  using Consumer = std::function<void(const KeptSample&)>;

  LongHolds(std::uint64_t shortest, Consumer consume) : shortest_(shortest), consume_(std::move(consume)) {}

  /// `start` is the sample's time, or when the interval or hold that it stands for began.
  void add(const KeptSample& kept, std::uint64_t start);
  /// The task had a long hold between these times. Its samples up to then must have been added.
  void note(std::uint32_t task, std::uint64_t from, std::uint64_t until);
  /// Whether a scan of the open holds at that time would decide the oldest sample.
  bool is_due(std::uint64_t time) const;
  /// Every hold that had grown long by `time` has been noted.
  void settle(std::uint64_t time);

 private:
  struct Entry;
  /// By task and start.
  using Undecided = std::multimap<std::pair<std::uint32_t, std::uint64_t>, Entry*>;
  struct Entry {
    KeptSample kept;
    Undecided::iterator place;  ///< The end, once it is known to be in a long hold.
  };

  std::uint64_t shortest_;
  Consumer consume_;
  std::deque<Entry> entries_;
  Undecided undecided_;
};

}  // namespace lockfilter::record
