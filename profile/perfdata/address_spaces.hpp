#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::perfdata {

/// What each process has mapped, as its records tell.
class AddressSpaces {
 public:
  /// Replaces whatever it overlaps.
  void map(Mmap mmap);
  void fork(const Fork& fork);
  /// After an exec or an exit.
  void forget(std::int32_t pid) { spaces_.erase(pid); }

  /// Null if nothing is known to be there. A child shares its parent's, so `pid` in it may differ.
  const std::shared_ptr<const Mmap>& find(std::int32_t pid, std::uint64_t address) const;

 private:
  /// The part of a mapping that later ones have left.
  struct Range {
    std::uint64_t start, end;
    std::shared_ptr<const Mmap> mmap;

    Range from(std::uint64_t address) const { return {address, end, mmap}; }
  };
  using Space = std::vector<Range>;  // Sorted, and shared with the parent until one of them changes.

  std::unordered_map<std::int32_t, std::shared_ptr<Space>> spaces_;
  std::shared_ptr<const Mmap> nothing_;
};

}  // namespace lockfilter::perfdata
