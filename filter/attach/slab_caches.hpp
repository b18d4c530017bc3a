#pragma once

#include <unordered_map>

#include "filter/attach/live_machine.hpp"

namespace lockfilter {

struct Slab {
  std::string cache_name;
  Address cache = 0, start = 0;
};

/// Tells which slab cache an address lies in.
class SlabCaches {
 public:
  explicit SlabCaches(const LiveMachine& machine) : machine_(machine) {}

  /// Empty if it is in none, or this kernel does not let us tell.
  Slab slab_at(Address address);

 private:
  const LiveMachine& machine_;
  std::optional<Machine::SlabCache> layout_;
  bool is_hidden_ = false;
  std::unordered_map<Address, std::string> names_;
};

}  // namespace lockfilter
