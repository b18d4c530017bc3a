#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/ranges.hpp"
#include "profile/unwind/binary.hpp"

namespace lockfilter::unwind {

/// The executable memory of one process.
class AddressSpace {
 public:
  struct Region {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t file_offset = 0;
    std::shared_ptr<Binary> binary;  ///< Null for generated code.

    bool contains(std::uint64_t address) const { return address >= start && address < end; }
    std::uint64_t offset_of(std::uint64_t address) const { return address - start + file_offset; }
    Region from(std::uint64_t address) const { return {address, end, offset_of(address), binary}; }
  };

  void map(const Region& region) { overlay(regions_, region); }
  const Region* find(std::uint64_t address) const { return range_at(regions_, address); }

 private:
  std::vector<Region> regions_;
};

}  // namespace lockfilter::unwind
