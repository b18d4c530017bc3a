#include "profile/unwind/eh_frame.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <array>
#include <cstdlib>
#include <span>
#include <utility>

namespace lockfilter::unwind {
namespace {

/// Runs a DWARF expression on symbols instead of values. What compilers and linkers write (PLTs, signal
/// frames, realigned stacks) comes down to a Recovery once the address is known.
class Reducer {
 public:
  explicit Reducer(std::uint64_t address) : address_(address) {}

  /// A `location` is an expression that says where the value is, unless its last operation says otherwise.
  std::optional<Recovery> reduce(std::span<const Dwarf_Op> operations, bool location) {
    for (const Dwarf_Op& operation : operations) {
      if (operation.atom == DW_OP_stack_value || operation.atom == DW_OP_regx) location = false;
      if (!apply(operation)) return std::nullopt;
    }
    if (depth_ == 0 || (location && !load())) return std::nullopt;
    const Term& result = stack_[depth_ - 1];
    if (!result.base || !std::in_range<std::int32_t>(result.offset)) return std::nullopt;
    if (!std::in_range<std::int16_t>(result.addend)) return std::nullopt;
    return Recovery{static_cast<std::int32_t>(result.offset), static_cast<std::int16_t>(result.addend),
                    *result.base, result.loaded};
  }

 private:
  /// Without a base, the constant `offset`.
  struct Term {
    std::optional<std::uint8_t> base;
    std::int64_t offset = 0;
    std::int64_t addend = 0;
    bool loaded = false;
  };

  bool apply(const Dwarf_Op& operation) {
    const std::uint8_t atom = operation.atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return push_constant(atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return push_constant(operation.number);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
      return push_register(atom - DW_OP_breg0, operation.number);
    switch (atom) {
      case DW_OP_bregx: return push_register(operation.number, operation.number2);
      case DW_OP_regx: return push_register(operation.number, 0);
      case DW_OP_call_frame_cfa: return push({.base = reg::cfa});
      case DW_OP_plus_uconst: return add(operation.number);
      case DW_OP_deref: return load();
      case DW_OP_stack_value: return true;
      default: return combine(atom);
    }
  }

  bool push(const Term& term) {
    if (depth_ == stack_.size()) return false;
    stack_[depth_++] = term;
    return true;
  }
  bool push_constant(std::uint64_t value) { return push({.offset = static_cast<std::int64_t>(value)}); }
  bool push_register(std::uint64_t number, std::uint64_t offset) {
    // PLTs test the low bits of the program counter, which loading does not change.
    if (number == reg::pc) return push_constant(address_ + offset);
    return number < reg::pc && push({static_cast<std::uint8_t>(number), static_cast<std::int64_t>(offset)});
  }

  bool add(std::uint64_t value) {
    if (depth_ == 0) return false;
    Term& top = stack_[depth_ - 1];
    std::int64_t& sum = top.loaded ? top.addend : top.offset;
    sum = static_cast<std::int64_t>(sum + value);
    return true;
  }

  bool load() {
    if (depth_ == 0) return false;
    Term& top = stack_[depth_ - 1];
    return top.base && !std::exchange(top.loaded, true);
  }

  bool combine(std::uint8_t atom) {
    if (depth_ < 2 || stack_[depth_ - 1].base) return false;
    const std::uint64_t right = stack_[--depth_].offset;
    if (atom == DW_OP_plus) return add(right);
    if (atom == DW_OP_minus) return add(-right);
    if (stack_[depth_ - 1].base) return false;
    const std::int64_t left = stack_[--depth_].offset;
    switch (atom) {
      case DW_OP_and: return push_constant(left & right);
      case DW_OP_ge: return push_constant(left >= static_cast<std::int64_t>(right));
      case DW_OP_shl: return right < 64 && push_constant(static_cast<std::uint64_t>(left) << right);
      default: return false;
    }
  }

  std::uint64_t address_;
  std::array<Term, 4> stack_;
  std::size_t depth_ = 0;
};

using DwarfFrame = std::unique_ptr<Dwarf_Frame, decltype(&std::free)>;

DwarfFrame dwarf_frame_at(Dwarf_CFI* table, std::uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(table, address, &frame) != 0) frame = nullptr;
  return {frame, &std::free};
}

/// A register that the table does not mention comes back as itself. libdw calls some of those undefined.
std::optional<Recovery> recover(Dwarf_Frame* frame, std::uint64_t address, std::uint8_t number) {
  std::array<Dwarf_Op, 3> storage;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) != 0) return std::nullopt;
  if (count == 0) return Recovery::value(number == reg::sp ? reg::cfa : number);
  return Reducer{address}.reduce({operations, count}, true);
}

/// The table then calls the return address undefined. One that only stays in its register is another matter.
bool is_outermost(Dwarf_Frame* frame) {
  std::array<Dwarf_Op, 3> storage;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  return dwarf_frame_register(frame, reg::return_address, storage.data(), &operations, &count) == 0 &&
         count == 0 && (operations != nullptr || reg::return_address == reg::pc);
}

}  // namespace

EhFrame::EhFrame(Elf* elf) : table_(dwarf_getcfi_elf(elf), dwarf_cfi_end) {}

std::optional<FrameRule> EhFrame::rule_at(std::uint64_t address) const {
  const DwarfFrame frame = dwarf_frame_at(table_.get(), address);
  bool signal = false;
  if (!frame || dwarf_frame_info(frame.get(), nullptr, nullptr, &signal) != reg::return_address)
    return std::nullopt;

  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame.get(), &operations, &count) != 0) return std::nullopt;
  const auto cfa = Reducer{address}.reduce({operations, count}, false);
  const auto pc = recover(frame.get(), address, reg::return_address);
  const auto sp = recover(frame.get(), address, reg::sp);
  const auto fp = recover(frame.get(), address, reg::fp);
  if (!cfa || cfa->base == reg::cfa || !pc || !sp || !fp) return std::nullopt;
  return FrameRule{*cfa, *pc, *sp, *fp, RuleSource::eh_frame, is_outermost(frame.get()), signal};
}

std::optional<Recovery> EhFrame::recovery_at(std::uint64_t address, std::uint8_t number) const {
  const DwarfFrame frame = dwarf_frame_at(table_.get(), address);
  return frame ? recover(frame.get(), address, number) : std::nullopt;
}

}  // namespace lockfilter::unwind
