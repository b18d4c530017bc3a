#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/unwind/binary.hpp"

namespace lockfilter::unwind {

/// Which tables to consult, in this order. Code that none covers is taken to keep a frame pointer.
struct Tables {
  bool sframe = true;
  bool eh_frame = true;
};

/// The rules of recently seen code, shared by all processes, in a fixed amount of memory.
class RuleCache {
 public:
  explicit RuleCache(Tables tables) : tables_(tables), slots_(std::size_t{1} << slot_bits) {}

  /// Valid until the next call.
  const FrameRule& rule_at(Binary& binary, std::uint64_t offset) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    Slot& slot = slots_[(offset + (std::uint64_t{binary.serial()} << 32)) * golden_ratio >> (64 - slot_bits)];
    if (slot.offset != offset || slot.serial != binary.serial()) {
      slot = {offset, binary.serial(), look_up(binary, offset)};
    }
    return slot.rule;
  }

  /// The same from the tables themselves.
  FrameRule look_up(Binary& binary, std::uint64_t offset) {
    std::optional<FrameRule> rule;
    if (tables_.sframe) rule = binary.sframe_rule(offset);
    if (tables_.eh_frame && !rule) rule = binary.eh_frame_rule(offset);
    if (!rule) rule = binary.conventional_rule(offset);

    constexpr std::size_t max_warnings = 20;
    if (std::string warning = binary.take_warning(); !warning.empty() && warnings_.size() < max_warnings) {
      warnings_.push_back(std::move(warning));
    }
    return rule.value_or(FrameRule{});
  }

  /// About tables that could not be used.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  static constexpr int slot_bits = 15;
  struct Slot {
    std::uint64_t offset = ~std::uint64_t{0};
    std::uint32_t serial = 0;
    FrameRule rule;
  };

  Tables tables_;
  std::vector<Slot> slots_;
  std::vector<std::string> warnings_;
};

}  // namespace lockfilter::unwind
