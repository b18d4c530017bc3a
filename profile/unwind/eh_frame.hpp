#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "profile/unwind/frame_rule.hpp"

struct Elf;
struct Dwarf_CFI_s;

namespace lockfilter::unwind {

/// A file's .eh_frame, read by libdw and reduced to rules that can be cached.
class EhFrame {
 public:
  /// `elf` must outlive this. A file without the section has no rules.
  explicit EhFrame(Elf* elf);

  std::optional<FrameRule> rule_at(std::uint64_t address) const;
  /// How the code at `address` recovers any one of its caller's registers.
  std::optional<Recovery> recovery_at(std::uint64_t address, std::uint8_t number) const;

 private:
  std::unique_ptr<Dwarf_CFI_s, int (*)(Dwarf_CFI_s*)> table_;
};

}  // namespace lockfilter::unwind
