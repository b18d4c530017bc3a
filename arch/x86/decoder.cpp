// Decodes as much of x86-64 as it takes to follow an address from register to register. Capstone and
// Zydis do far more, and would each add a dependency to the library, which decodes megabytes to compile one
// filter.
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "arch/instruction.hpp"

namespace lockfilter::arch::x86 {
namespace {

enum : Registers {
  rax = 1,
  rcx = 2,
  rdx = 4,
  rbx = 8,
  rbp = 0x20,
  rsi = 0x40,
  rdi = 0x80,
  r8_to_r11 = 0xf00
};
constexpr Registers caller_saved = rax | rcx | rdx | rsi | rdi | r8_to_r11;
constexpr std::size_t longest_instruction = 15;

// What follows each opcode of the first two maps:
//   .  nothing       b  8 bits        w  16 bits        e  24 bits     z  16 or 32 bits
//   d  32 bits       v  16 to 64 bits a  an address     m  ModRM       B  ModRM and b
//   Z  ModRM and z   t  ModRM, and b or z if it is TEST
// clang-format off
constexpr std::array<const char*, 2> operand_layouts{
    "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.."
    "................" "................" "...m....zZbB...." "bbbbbbbbbbbbbbbb"
    "BZ.Bmmmmmmmmmmmm" "................" "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw...BZe.w..b.." "mmmm..m.mmmmmmmm" "bbbbbbbbdd.b...." "......tt......mm",
    "mmmm.........m.B" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "................"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"};
// clang-format on

/// An instruction taken apart.
struct Encoding {
  std::size_t length = 0;
  unsigned map = 0;  ///< 0: one byte, 1: 0F, 2: 0F 38, 3: 0F 3A
  unsigned opcode = 0;
  unsigned rex = 0;
  bool vector = false;
  bool short_operand = false;
  bool short_address = false;
  unsigned extension = 0;  ///< ModRM's reg field, where it extends the opcode.
  Registers reg = 0;
  Registers rm = 0;  ///< None if the operand is in memory.
  bool relative = false;
  std::int64_t displacement = 0;
  std::int64_t immediate = 0;

  bool wide() const { return (rex & 8) != 0; }
  Registers in_opcode() const { return 1U << ((opcode & 7) | (rex & 1) << 3); }
  bool within(unsigned first, unsigned last) const { return opcode >= first && opcode <= last; }
};

class Reader {
 public:
  explicit Reader(std::span<const std::uint8_t> bytes) {
    std::memcpy(bytes_.data(), bytes.data(), std::min(bytes.size(), longest_instruction));
  }

  Encoding read() {
    read_opcode();
    const char layout = parts_.map < 2    ? operand_layouts[parts_.map][parts_.opcode]
                        : parts_.map == 3 ? 'B'
                                          : 'm';
    if (layout == 'm' || layout == 'B' || layout == 'Z' || layout == 't') read_modrm();
    parts_.immediate = number(immediate_size(layout));
    return parts_;
  }

 private:
  unsigned byte() { return bytes_[parts_.length++]; }

  std::int64_t number(std::size_t size) {
    if (size == 0) return 0;
    std::uint64_t value = 0;
    std::memcpy(&value, &bytes_[parts_.length], sizeof value);
    parts_.length += size;
    const std::size_t unused = 64 - 8 * size;
    return static_cast<std::int64_t>(value << unused) >> unused;
  }

  static bool is_prefix(unsigned byte) {
    return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 || (byte & 0xfe) == 0xf2;
  }

  void read_opcode() {
    unsigned next = byte();
    for (; is_prefix(next); next = byte()) {
      parts_.short_operand |= next == 0x66;
      parts_.short_address |= next == 0x67;
    }
    if ((next & 0xf0) == 0x40) {
      parts_.rex = next;
      next = byte();
    }
    parts_.vector = next == 0xc4 || next == 0xc5 || next == 0x62;  // VEX and EVEX
    if (parts_.vector) {
      const unsigned first = byte();
      parts_.map = next == 0xc5 ? 1 : std::max(first & 7, 1U);
      parts_.length += next == 0x62 ? 2 : next == 0xc4;
      next = byte();
    } else if (next == 0x0f) {
      next = byte();
      parts_.map = next == 0x38 ? 2 : next == 0x3a ? 3 : 1;
      if (parts_.map > 1) next = byte();
    }
    parts_.opcode = next;
  }

  void read_modrm() {
    const unsigned modrm = byte();
    const unsigned mode = modrm >> 6;
    parts_.extension = modrm >> 3 & 7;
    parts_.reg = 1U << (parts_.extension | (parts_.rex & 4) << 1);
    if (mode == 3) {
      parts_.rm = 1U << ((modrm & 7) | (parts_.rex & 1) << 3);
      return;
    }
    const unsigned base = ((modrm & 7) == 4 ? byte() : modrm) & 7;
    parts_.relative = mode == 0 && (modrm & 7) == 5;
    parts_.displacement = number(mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
  }

  std::size_t immediate_size(char layout) const {
    const std::size_t operand = parts_.short_operand && !parts_.wide() ? 2 : 4;
    switch (layout) {
      case 'b':
      case 'B': return 1;
      case 'w': return 2;
      case 'e': return 3;
      case 'd': return 4;
      case 'z':
      case 'Z': return operand;
      case 'v': return parts_.wide() ? 8 : operand;
      case 'a': return parts_.short_address ? 4 : 8;
      case 't': return parts_.extension > 1 ? 0 : parts_.opcode == 0xf6 ? 1 : operand;
      default: return 0;
    }
  }

  // Padded with zeros, so that no read needs a check of its own.
  std::array<std::uint8_t, 48> bytes_{};
  Encoding parts_;
};

Flow flow_of(const Encoding& e) {
  if (e.map == 1 && !e.vector) {
    const bool leaves = e.opcode == 0x07 || e.opcode == 0x0b || e.opcode == 0xb9;  // sysret, ud2, ud1
    return e.within(0x80, 0x8f) ? Flow::branch : leaves ? Flow::stop : Flow::next;
  }
  if (e.map != 0) return Flow::next;
  if (e.within(0x70, 0x7f) || e.within(0xe0, 0xe3)) return Flow::branch;
  if (e.opcode == 0xe9 || e.opcode == 0xeb) return Flow::jump;
  if (e.opcode == 0xe8 || (e.opcode == 0xff && e.extension / 2 == 1)) return Flow::call;
  const bool returns = e.within(0xc2, 0xc3) || e.within(0xca, 0xcc) || e.opcode == 0xcf;
  return returns || (e.opcode == 0xff && e.extension / 2 == 2) ? Flow::stop : Flow::next;
}

/// For the opcodes that ModRM's reg field extends, nothing for the rest.
std::optional<Registers> overwritten_by_group(const Encoding& e) {
  if (e.within(0x80, 0x83)) return e.extension == 7 ? 0 : e.rm;  // cmp, or arithmetic
  if (e.within(0xc0, 0xc1) || e.within(0xc6, 0xc7) || e.within(0xd0, 0xd3)) return e.rm;
  if (e.within(0xf6, 0xf7) && e.extension >= 4) return rax | rdx;  // mul, div
  if (e.within(0xf6, 0xf7)) return e.extension < 2 ? 0 : e.rm;
  if (e.opcode >= 0xfe) return e.extension < 2 ? e.rm : 0;
  return std::nullopt;
}

Registers overwritten_by_one_byte(const Encoding& e) {
  if (e.opcode < 0x38) return (e.opcode & 4) != 0 ? rax : (e.opcode & 2) != 0 ? e.reg : e.rm;  // arithmetic
  if (e.opcode < 0x58 || e.within(0x70, 0x7f) || e.within(0x84, 0x85)) return 0;  // cmp, push, jcc, test
  if (e.within(0x58, 0x5f) || e.within(0xb0, 0xbf)) return e.in_opcode();
  if (e.within(0x88, 0x89)) return e.rm;
  if (e.within(0x8a, 0x8b) || e.opcode == 0x8d || e.within(0x63, 0x6b)) return e.reg;
  if (e.within(0x90, 0x97)) return e.in_opcode() == rax ? 0 : e.in_opcode() | rax;
  if (e.within(0xa8, 0xa9) || e.within(0xe9, 0xeb)) return 0;
  if (e.within(0xa4, 0xaf) || e.within(0x6c, 0x6f)) return rax | rcx | rsi | rdi;  // strings
  if (e.within(0xc8, 0xc9)) return rbp;
  return overwritten_by_group(e).value_or(e.reg | e.rm | rax | rcx | rdx);
}

Registers overwritten_by(const Encoding& e) {
  if (e.vector) return ~Registers{0};  // BMI writes a register that only the prefix names.
  if (e.map == 0) return overwritten_by_one_byte(e);
  if (e.map == 1) {
    // Hints and long nops, jcc, and cmov, which may leave its target alone.
    if (e.within(0x18, 0x1f) || e.within(0x80, 0x8f) || e.within(0x40, 0x4f)) return 0;
    if (e.within(0x90, 0x9f) || e.opcode == 0xba) return e.rm;
    if (e.within(0xb6, 0xb8) || e.within(0xbc, 0xbf) || e.opcode == 0xaf) return e.reg;
    if (e.within(0xc8, 0xcf)) return e.in_opcode();
    if (e.opcode == 0xa2) return rax | rbx | rcx | rdx;
  }
  return e.reg | e.rm | rax | rcx | rdx;
}

void note_data(const Encoding& e, Address next, Address relocation, Instruction& instruction) {
  const auto is_static = [](std::int64_t value) { return value >= INT32_MIN && value < -(1 << 24); };
  const bool plain = e.map == 0 && e.wide();
  if (e.relative) {
    instruction.mentioned = next + e.displacement;
    instruction.dereferences = e.map != 0 || e.opcode != 0x8d;
    if (e.wide() && !instruction.dereferences) instruction.loaded = e.reg;
  } else if (is_static(e.displacement)) {
    instruction.mentioned = e.displacement + relocation;
  } else if (plain && is_static(e.immediate)) {
    instruction.mentioned = e.immediate + relocation;
    if (e.opcode == 0xc7) instruction.loaded = e.rm;
    if (e.within(0xb8, 0xbf)) instruction.loaded = e.in_opcode();
  }
  const bool to_reg = (plain && e.opcode == 0x8b) || (e.map == 1 && e.wide() && e.within(0x40, 0x4f));
  if (to_reg || (plain && e.opcode == 0x89)) {
    instruction.copied_from = to_reg ? e.rm : e.reg;
    instruction.copied_to = to_reg ? e.reg : e.rm;
  }
}

std::optional<Instruction> decode(const Code& code, std::size_t offset) {
  if (offset >= code.bytes.size()) return std::nullopt;
  const Encoding parts = Reader(code.bytes.subspan(offset)).read();
  if (parts.length > code.bytes.size() - offset) return std::nullopt;

  const Address next = code.address + offset + parts.length;
  Instruction instruction{.length = static_cast<std::uint8_t>(parts.length), .flow = flow_of(parts)};
  instruction.overwritten = instruction.flow == Flow::call ? caller_saved : overwritten_by(parts);
  if (instruction.flow == Flow::next) {
    note_data(parts, next, code.relocation, instruction);
  } else if (instruction.flow != Flow::stop && parts.opcode != 0xff) {
    instruction.target = next + parts.immediate;
  }
  return instruction;
}

Registers argument_register(unsigned index) { return index == 0 ? rdi : rsi; }

bool enters(Address target, Address function) {
  // Call depth tracking (retbleed=stuff) redirects calls to a thunk of 9 or 10 bytes in the padding.
  return target == function || target == function - 9 || target == function - 10;
}

/// Visits each offset in `bytes` that has the third byte of one of `count` numbers from `least` on.
void find_third_bytes(std::string_view bytes, std::uint32_t least, std::uint64_t count, const auto& visit) {
  const std::uint64_t most = least + std::min<std::uint64_t>(count, 1 << 24);
  for (std::uint64_t high = least >> 16; high <= most >> 16; ++high) {
    const auto byte = static_cast<char>(high);
    for (std::size_t at = bytes.find(byte); at != std::string_view::npos; at = bytes.find(byte, at + 1))
      visit(at);
  }
}

std::vector<Address> possible_mentions(const Code& code, Address begin, Address end) {
  // An address takes 32 bits: absolute, or relative to the instruction's end, which is up to 4 bytes on.
  const std::uint32_t span = end - begin;
  const std::uint32_t absolute = begin - code.relocation;
  const std::uint32_t relative = begin - code.address - 8;
  const std::string_view bytes(reinterpret_cast<const char*>(code.bytes.data()), code.bytes.size());
  std::vector<Address> places;
  // Within one piece of code the third byte of such an address has few values, which memchr() finds quickly.
  constexpr std::size_t piece_size = 8 << 10;
  for (std::size_t start = 0; start + 4 <= bytes.size(); start += piece_size) {
    const std::string_view third_bytes =
        bytes.substr(start + 2, std::min(piece_size, bytes.size() - start - 3));
    const auto check = [&](std::size_t offset) {
      std::uint32_t value = 0;
      std::memcpy(&value, &bytes[start + offset], sizeof value);
      if (value - absolute < span || static_cast<std::uint32_t>(value + start + offset - relative) < span + 4)
        places.push_back(code.address + start + offset);
    };
    find_third_bytes(third_bytes, absolute, span, check);
    find_third_bytes(third_bytes, relative - start - piece_size, span + piece_size + 4, check);
  }
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

/// Its calls reach all of the kernel.
Address target_of_veneer(const Code& /*code*/) { return 0; }

}  // namespace

const Processor processor{
    "x86-64", EM_X86_64,       5, 400, decode, argument_register, possible_mentions, possible_mentions,
    enters,   target_of_veneer};

}  // namespace lockfilter::arch::x86
