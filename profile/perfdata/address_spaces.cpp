#include "profile/perfdata/address_spaces.hpp"

#include <algorithm>

namespace lockfilter::perfdata {

void AddressSpaces::map(Mmap mmap) {
  const std::uint64_t start = mmap.start, end = start + std::min(mmap.size, ~start);
  if (start == end) return;
  std::shared_ptr<Space>& space = spaces_[mmap.pid];
  if (space.use_count() != 1) space = space ? std::make_shared<Space>(*space) : std::make_shared<Space>();

  const auto first = std::ranges::upper_bound(*space, start, {}, &Range::end);
  const auto last = std::ranges::lower_bound(*space, end, {}, &Range::start);
  Space pieces;
  if (first != last && first->start < start) pieces.push_back({first->start, start, first->mmap});
  pieces.push_back({start, end, std::make_shared<const Mmap>(std::move(mmap))});
  if (first != last && last[-1].end > end) pieces.push_back({end, last[-1].end, last[-1].mmap});
  space->insert(space->erase(first, last), pieces.begin(), pieces.end());
}

void AddressSpaces::fork(const Fork& fork) {
  if (fork.pid != fork.tid) return;  // A thread.
  const auto parent = spaces_.find(fork.parent_pid);
  if (fork.inherits_memory && parent != spaces_.end()) {
    spaces_.insert_or_assign(fork.pid, std::shared_ptr(parent->second));
  } else {
    forget(fork.pid);
  }
}

const std::shared_ptr<const Mmap>& AddressSpaces::find(std::int32_t pid, std::uint64_t address) const {
  const auto space = spaces_.find(pid);
  if (space == spaces_.end()) return nothing_;
  const auto range = std::ranges::upper_bound(*space->second, address, {}, &Range::end);
  return range != space->second->end() && range->start <= address ? range->mmap : nothing_;
}

}  // namespace lockfilter::perfdata
