#include "profile/record/long_holds.hpp"

namespace lockfilter::record {

void LongHolds::add(const KeptSample& kept, std::uint64_t start) {
  Entry& entry = entries_.emplace_back(Entry{kept});
  entry.place = undecided_.emplace(std::pair(kept.task, start), &entry);
}

void LongHolds::note(std::uint32_t task, std::uint64_t from, std::uint64_t until) {
  const auto last = undecided_.upper_bound({task, until});
  for (auto sample = undecided_.lower_bound({task, from}); sample != last; sample = undecided_.erase(sample))
    sample->second->place = undecided_.end();
  settle(0);
}

// A sample's hold began no later than the sample, so by now it is known whether that hold is long.
bool LongHolds::is_due(std::uint64_t time) const {
  return !entries_.empty() && entries_.front().place->first.second + shortest_ <= time;
}

void LongHolds::settle(std::uint64_t time) {
  for (; !entries_.empty(); entries_.pop_front()) {
    const Entry& oldest = entries_.front();
    if (oldest.place == undecided_.end()) {
      consume_(oldest.kept);
    } else if (is_due(time)) {
      undecided_.erase(oldest.place);
    } else {
      return;
    }
  }
}

}  // namespace lockfilter::record
