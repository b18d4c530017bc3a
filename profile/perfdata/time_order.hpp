#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "profile/perfdata/bytes.hpp"

namespace lockfilter::perfdata {

/// Puts records from several CPUs in order of time. Equal times keep their order of arrival.
class TimeOrder {
 public:
  void push(std::uint64_t time, std::string_view record) {
    if (blocks_.empty() || blocks_.back().bytes.size() + round_up(record.size()) > block_size) {
      if (spare_blocks_.empty()) spare_blocks_.emplace_back();
      blocks_.splice(blocks_.end(), spare_blocks_, spare_blocks_.begin());
      blocks_.back().bytes.reserve(std::max(block_size, round_up(record.size())));
    }
    Block& block = blocks_.back();
    entries_.push_back({time, {block.bytes.data() + block.bytes.size(), record.size()}, &block});
    block.bytes.append(record).resize(round_up(block.bytes.size()));
    ++block.records;
  }

  std::size_t bytes_held() const { return blocks_.size() * block_size; }

  /// Passes the records up to time `last` to `consume`, aligned to 8 bytes, and forgets them.
  /// It may push more, which wait for the next call.
  template <class Consume>
  void release(std::uint64_t last, const Consume& consume) {
    if (!std::ranges::is_sorted(entries_, {}, &Entry::time)) {
      std::ranges::stable_sort(entries_, {}, &Entry::time);
    }
    const auto later = std::ranges::upper_bound(entries_, last, {}, &Entry::time);
    due_.assign(entries_.begin(), later);
    entries_.erase(entries_.begin(), later);
    for (const Entry& entry : due_) {
      consume(entry.record);
      --entry.block->records;
    }
    for (auto next = blocks_.begin(); next != blocks_.end();) {
      const auto block = next++;
      if (block->records > 0) continue;
      block->bytes.clear();
      spare_blocks_.splice(spare_blocks_.begin(), blocks_, block);
    }
  }

 private:
  // Records never move, since to copy tens of megabytes would keep a recorder from its rings for too long.
  struct Block {
    std::string bytes;
    std::size_t records = 0;
  };
  struct Entry {
    std::uint64_t time;
    std::string_view record;
    Block* block;
  };

  static constexpr std::size_t block_size = 256 << 10;

  std::list<Block> blocks_, spare_blocks_;
  std::vector<Entry> entries_, due_;
};

}  // namespace lockfilter::perfdata
