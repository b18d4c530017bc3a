#include "profile/unwind/address_space.hpp"

#include <algorithm>

namespace lockfilter::unwind {

void AddressSpace::map(Region region) {
  if (region.start >= region.end) return;
  const auto first = std::ranges::upper_bound(regions_, region.start, {}, &Region::end);
  const auto last = std::ranges::lower_bound(regions_, region.end, {}, &Region::start);

  std::vector<Region> pieces;
  if (first != last && first->start < region.start) {
    pieces.push_back({first->start, region.start, first->file_offset, first->binary});
  }
  const std::uint64_t end = region.end;
  pieces.push_back(std::move(region));
  if (first != last && std::prev(last)->end > end) {
    const Region& cut = *std::prev(last);
    pieces.push_back({end, cut.end, cut.offset_of(end), cut.binary});
  }
  regions_.insert(regions_.erase(first, last), pieces.begin(), pieces.end());
}

const AddressSpace::Region* AddressSpace::find(std::uint64_t address) const {
  const auto region = std::ranges::upper_bound(regions_, address, {}, &Region::end);
  return region != regions_.end() && region->contains(address) ? &*region : nullptr;
}

}  // namespace lockfilter::unwind
