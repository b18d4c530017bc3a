#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "kallsyms/functions.hpp"

namespace lockfilter::stalls::watch {

/// Whether threads that sleep in a place wait for a lock. Unwinding reads the program's files, so a verdict
/// is kept for other stacks that have the same return addresses at the same distances from their tops.
class KnownPlaces {
 public:
  using Address = kallsyms::Address;

  /// As many words of a stack as are compared.
  static constexpr std::size_t words = 256;

  /// `call` tells the instruction and the arguments.
  std::optional<bool> find(std::uint64_t call, std::span<const Address> stack) const {
    for (auto [each, end] = places_.equal_range(call); each != end; ++each) {
      const auto is_there = [&](const auto& frame) {
        return frame.first < stack.size() && stack[frame.first] == frame.second;
      };
      if (std::ranges::all_of(each->second.frames, is_there)) return each->second.is_lock;
    }
    return std::nullopt;
  }

  void add(std::uint64_t call, std::span<const Address> stack, std::span<const Address> return_addresses,
           bool is_lock) {
    constexpr std::size_t max_places = 2000;
    if (places_.size() >= max_places) places_.clear();
    Place place{.is_lock = is_lock};
    for (std::size_t at = 0; at < stack.size(); ++at) {
      if (std::ranges::count(return_addresses, stack[at]) > 0) place.frames.emplace_back(at, stack[at]);
    }
    if (!place.frames.empty()) places_.emplace(call, std::move(place));
  }

 private:
  struct Place {
    std::vector<std::pair<std::size_t, Address>> frames;
    bool is_lock = false;
  };

  std::multimap<std::uint64_t, Place> places_;
};

}  // namespace lockfilter::stalls::watch
