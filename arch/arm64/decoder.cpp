// Decodes as much of arm64 as it takes to follow an address from register to register. No instruction holds a
// whole address: adrp gives its page, and the rest is added to that, often by way of an anchor that several
// variables share.
#include <elf.h>

#include <array>
#include <bit>
#include <cstring>

#include "arch/instruction.hpp"

namespace lockfilter::arch::arm64 {
namespace {

constexpr std::size_t length = 4;
/// x0 to x18, and the link register.
constexpr Registers caller_saved = 0x4007ffff;

struct Word {
  std::uint32_t bits = 0;

  bool matches(std::uint32_t mask, std::uint32_t value) const { return (bits & mask) == value; }
  std::uint32_t field(unsigned lowest, unsigned width) const { return bits >> lowest & ((1U << width) - 1); }
  std::int64_t signed_field(unsigned lowest, unsigned width) const {
    return static_cast<std::int32_t>(bits << (32 - lowest - width)) >> (32 - width);
  }
  /// Number 31 is the stack pointer or zero, and neither holds a static address.
  Registers register_at(unsigned lowest) const { return 1U << field(lowest, 5) & ~(1U << 31); }
  Registers target() const { return register_at(0); }
  Registers base() const { return register_at(5); }

  bool is_adrp() const { return matches(0x9f000000, 0x90000000); }
  Address page_from(Address address) const {
    return (address & ~Address{0xfff}) + (signed_field(5, 19) * 4 + field(29, 2)) * 0x1000;
  }
};

Word word_at(const Code& code, std::size_t offset) {
  Word word;
  std::memcpy(&word.bits, &code.bytes[offset], length);
  return word;
}

void decode_branch(Word word, Address address, Instruction& instruction) {
  const auto goes_to = [&](Flow flow, std::int64_t instructions) {
    instruction.flow = flow;
    instruction.target = address + instructions * length;
  };
  if (word.matches(0x7c000000, 0x14000000)) {  // b, bl
    goes_to(word.field(31, 1) != 0 ? Flow::call : Flow::jump, word.signed_field(0, 26));
  } else if (word.matches(0xff000000, 0x54000000) || word.matches(0x7e000000, 0x34000000)) {  // b.cond, cbz
    goes_to(Flow::branch, word.signed_field(5, 19));
  } else if (word.matches(0x7e000000, 0x36000000)) {  // tbz
    goes_to(Flow::branch, word.signed_field(5, 14));
  } else if (word.matches(0xfe000000, 0xd6000000)) {  // blr, or br or ret
    instruction.flow = word.field(21, 3) == 1 ? Flow::call : Flow::stop;
  } else if (word.matches(0xffe0001f, 0xd4200000)) {  // brk: after a BUG(), what follows is another path's.
    instruction.flow = Flow::stop;
  } else if (word.matches(0xffe00000, 0xd5200000)) {  // mrs
    instruction.overwritten = word.target();
  }
  if (instruction.flow == Flow::call) instruction.overwritten = caller_saved;
}

void decode_load_or_store(Word word, Instruction& instruction) {
  const bool is_vector = word.field(26, 1) != 0;
  const Registers second = word.register_at(10), status = word.register_at(16);
  if (word.matches(0x38000000, 0x28000000)) {  // ldp, stp
    if (word.field(22, 1) != 0 && !is_vector) instruction.overwritten = word.target() | second;
    if (word.field(23, 1) != 0) instruction.overwritten |= word.base();
  } else if (word.matches(0x38000000, 0x38000000)) {  // ldr, str, and atomic arithmetic
    const bool is_atomic = word.matches(0x01200c00, 0x00200000);
    if (!is_vector && (is_atomic || word.field(22, 2) != 0)) instruction.overwritten = word.target();
    if (word.matches(0x01200400, 0x00000400)) instruction.overwritten |= word.base();
    if (word.field(24, 1) == 0 && !word.matches(0x00200c00, 0)) return;
    instruction.accesses = word.base();
    instruction.added = static_cast<std::int32_t>(
        word.field(24, 1) != 0 ? word.field(10, 12) << word.field(30, 2) : word.signed_field(12, 9));
  } else if (word.matches(0x3f000000, 0x08000000)) {  // ldxr, stxr, ldar, stlr, cas
    const bool is_load = word.field(22, 1) != 0 && status == 0;
    instruction.overwritten = is_load ? word.target() | second : status;
    if (word.matches(0x80a00000, 0x00200000)) instruction.overwritten |= status << 1;  // casp
    // casa, or ldaxr where the processor lacks that.
    if (word.matches(0xffe0fc00, 0x88e07c00) || word.matches(0xfffffc00, 0x885ffc00))
      instruction.acquires = word.base();
    if (word.matches(0xfffffc1f, 0x089ffc1f)) instruction.releases = word.base();  // stlrb wzr
  } else {
    instruction.overwritten = word.target() | word.base();
  }
}

void decode_arithmetic(Word word, Address address, Instruction& instruction) {
  if (word.matches(0x1fe00000, 0x1a400000)) return;  // ccmp has flags where others have their target.
  instruction.overwritten = word.target();
  if (word.is_adrp()) {
    instruction.loaded = word.target();
    instruction.mentioned = word.page_from(address);
    instruction.is_only_a_page = true;
  } else if (word.matches(0xbf800000, 0x91000000)) {  // add or sub, with a constant
    const auto constant = static_cast<std::int32_t>(word.field(10, 12) << 12 * word.field(22, 1));
    instruction.copied_from = word.base();
    instruction.copied_to = word.target();
    instruction.added = word.field(30, 1) != 0 ? -constant : constant;
  } else if (word.matches(0xffe0ffe0, 0xaa0003e0)) {  // mov
    instruction.copied_from = word.register_at(16);
    instruction.copied_to = word.target();
  } else if (word.matches(0xffe00c00, 0x9a800000)) {  // csel
    instruction.copied_from = word.base() | word.register_at(16);
    instruction.copied_to = word.target();
  }
}

std::optional<Instruction> decode(const Code& code, std::size_t offset) {
  if (offset > code.bytes.size() || code.bytes.size() - offset < length) return std::nullopt;
  const Word word = word_at(code, offset);
  Instruction instruction{.length = length};
  if (word.matches(0x1c000000, 0x14000000)) {
    decode_branch(word, code.address + offset, instruction);
  } else if (word.matches(0x0a000000, 0x08000000)) {
    decode_load_or_store(word, instruction);
  } else if (word.matches(0x1e000000, 0)) {  // udf
    instruction.flow = Flow::stop;
  } else {
    decode_arithmetic(word, code.address + offset, instruction);
  }
  return instruction;
}

Registers argument_register(unsigned index) { return 1U << index; }

bool enters(Address target, Address function) { return target == function; }

/// adrp, add and br, all with x16.
Address target_of_veneer(const Code& code) {
  if (code.bytes.size() < 3 * length) return 0;
  const Word page = word_at(code, 0), offset = word_at(code, length);
  const bool is_veneer = page.matches(0x9f00001f, 0x90000010) && offset.matches(0xffc003ff, 0x91000210) &&
                         word_at(code, 2 * length).bits == 0xd61f0200;
  return is_veneer ? page.page_from(code.address) + offset.field(10, 12) : 0;
}

/// An anchor reaches a page further, and so may a member of the variable that it leads to.
std::vector<Address> possible_mentions(const Code& code, Address begin, Address end) {
  constexpr Address before = 0x4000, after = 0x1000;
  std::vector<Address> places;
  for (std::size_t offset = 0; offset + length <= code.bytes.size(); offset += length) {
    const Word word = word_at(code, offset);
    if (word.is_adrp() &&
        word.page_from(code.address + offset) - (begin - before) < end - begin + before + after)
      places.push_back(code.address + offset);
  }
  return places;
}

/// As if the instructions ran in the order in which they lie.
std::vector<Address> likely_mentions(const Code& code, Address begin, Address end) {
  std::array<Address, 33> values{};
  std::vector<Address> places;
  for (std::size_t offset = 0; const auto instruction = decode(code, offset); offset += length) {
    if (instruction->loaded != 0) values[std::countr_zero(instruction->loaded)] = instruction->mentioned;
    if (instruction->copied_to == 0) continue;
    const Address sum = values[std::countr_zero(instruction->copied_from)] + instruction->added;
    values[std::countr_zero(instruction->copied_to)] = sum;
    if (sum - begin < end - begin) places.push_back(code.address + offset);
  }
  return places;
}

}  // namespace

// An anchor stays in its register through a whole function.
const Processor processor{"arm64",           EM_AARCH64,        length,          3000,   decode,
                          argument_register, possible_mentions, likely_mentions, enters, target_of_veneer};

}  // namespace lockfilter::arch::arm64
