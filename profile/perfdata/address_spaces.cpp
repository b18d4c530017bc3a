#include "profile/perfdata/address_spaces.hpp"

#include <algorithm>

#include "base/ranges.hpp"

namespace lockfilter::perfdata {

void AddressSpaces::map(Mmap mmap) {
  const std::uint64_t start = mmap.start, end = start + std::min(mmap.size, ~start);
  if (start == end) return;
  std::shared_ptr<Space>& space = spaces_[mmap.pid];
  if (space.use_count() != 1) space = space ? std::make_shared<Space>(*space) : std::make_shared<Space>();
  overlay(*space, {start, end, std::make_shared<const Mmap>(std::move(mmap))});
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
  const Range* range = range_at(*space->second, address);
  return range ? range->mmap : nothing_;
}

}  // namespace lockfilter::perfdata
