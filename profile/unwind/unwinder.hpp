#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "profile/unwind/address_space.hpp"
#include "profile/unwind/rule_cache.hpp"

namespace lockfilter::unwind {

/// A thread at one instant.
struct Snapshot {
  std::array<std::uint64_t, reg::count> registers{};
  /// A copy of its stack, from the stack pointer up.
  std::string_view stack;
  /// Optional: the program counter, then the return addresses that the kernel found by following frame
  /// pointers. They extend a stack beyond the copy, for as long as its functions do keep frame pointers.
  std::span<const std::uint64_t> frame_pointer_chain;
};

struct Frame {
  std::uint64_t pc = 0;
  std::uint64_t sp = 0;
  std::uint64_t fp = 0;
  std::uint64_t cfa = 0;
  const AddressSpace::Region* region = nullptr;
  RuleSource source = RuleSource::frame_pointer;
  /// Whether `pc` is where it was stopped. Otherwise it follows a call, which may have ended the function.
  bool interrupted = false;

  std::uint64_t code() const { return interrupted ? pc : pc - 1; }
};

enum class Ending {
  complete,
  too_deep,   ///< The stack goes on beyond the copy.
  no_caller,  ///< A rule led to something that is not a frame: the code has no table, or a wrong one.
};

struct Stack {
  std::span<const Frame> frames;  ///< Leaf first, and at least the leaf. Valid until the next unwind().
  Ending ending;
};

class Unwinder {
 public:
  static constexpr std::size_t max_frames = 1024;

  explicit Unwinder(Tables tables = {}) : rules_(tables), frames_(max_frames) {}

  Stack unwind(const AddressSpace& space, const Snapshot& snapshot);

  const std::vector<std::string>& warnings() const { return rules_.warnings(); }

 private:
  RuleCache rules_;
  std::vector<Frame> frames_;
};

}  // namespace lockfilter::unwind
