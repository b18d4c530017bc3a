#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "profile/perfdata/bytes.hpp"

namespace lockfilter::perfdata {

/// Puts records from several CPUs in order of time. Equal times keep their order of arrival.
class TimeOrder {
 public:
  void push(std::uint64_t time, std::string_view record) {
    entries_.push_back({time, bytes_.size(), record.size()});
    bytes_.append(record).resize(round_up(bytes_.size()));
  }

  std::size_t bytes_held() const { return bytes_.size(); }

  /// Passes the records up to time `last` to `consume`, aligned to 8 bytes, and forgets them.
  template <class Consume>
  void release(std::uint64_t last, const Consume& consume) {
    if (!std::ranges::is_sorted(entries_, {}, &Entry::time)) {
      std::ranges::stable_sort(entries_, {}, &Entry::time);
    }
    entries_.swap(old_entries_);
    bytes_.swap(old_bytes_);
    entries_.clear();
    bytes_.clear();
    for (const Entry& entry : old_entries_) {
      const std::string_view record(old_bytes_.data() + entry.offset, entry.size);
      if (entry.time <= last) {
        consume(record);
      } else {
        push(entry.time, record);
      }
    }
  }

 private:
  struct Entry {
    std::uint64_t time;
    std::size_t offset, size;
  };
  // Two of each, so that their memory is reused.
  std::vector<Entry> entries_, old_entries_;
  std::string bytes_, old_bytes_;
};

}  // namespace lockfilter::perfdata
