#include "profile/unwind/sframe.hpp"

#include <algorithm>
#include <limits>
#include <string_view>

#include "arch/instruction.hpp"
#include "base/text.hpp"
#include "profile/perfdata/bytes.hpp"

namespace lockfilter::unwind {
namespace {

using perfdata::Cursor;

constexpr std::uint16_t sframe_magic = 0xdee2;
constexpr std::uint8_t flag_sorted = 1;
constexpr std::uint8_t flag_field_relative = 4;

template <class... Arguments>
Error malformed(fmt::format_string<Arguments...> fault, const Arguments&... arguments) {
  return {ErrorKind::failure, formatted(fault, arguments...)};
}

Cursor cursor_at(std::string_view bytes, std::size_t offset) {
  return Cursor(bytes.substr(std::min(offset, bytes.size())));
}

std::uint32_t read_unsigned(Cursor& in, std::size_t size) {
  return size == 1 ? in.get<std::uint8_t>() : size == 2 ? in.get<std::uint16_t>() : in.get<std::uint32_t>();
}

std::int32_t read_signed(Cursor& in, std::size_t size) {
  return size == 1 ? in.get<std::int8_t>() : size == 2 ? in.get<std::int16_t>() : in.get<std::int32_t>();
}

std::uint8_t decode_size(unsigned code) {
  if (code > 2) throw malformed("it has a field of unknown size");
  return 1 << code;
}

/// What holds from `start` in a function until the next row.
struct Row {
  std::uint32_t start;
  std::uint8_t cfa_base;
  std::uint8_t word_size;
  std::string_view words;
};

Row read_row(Cursor& cursor, std::size_t address_size) {
  const std::uint32_t start = read_unsigned(cursor, address_size);
  const auto info = cursor.get<std::uint8_t>();
  const std::uint8_t word_size = decode_size(info >> 5 & 3);
  return {start, info & 1 ? reg::sp : reg::fp, word_size, cursor.take((info >> 1 & 15) * word_size)};
}

/// A flexible row gives each value as a control word and an offset. A lone 0 keeps the default.
void read_flexible(Cursor& words, std::size_t word_size, Recovery& recovery) {
  if (words.rest().empty()) return;
  const std::uint32_t control = read_unsigned(words, word_size);
  if (control == 0) return;
  const bool from_register = control & 1;
  if (from_register && control >> 3 >= reg::count) throw malformed("it names register {}", control >> 3);
  recovery = {.offset = read_signed(words, word_size),
              .base = from_register ? static_cast<std::uint8_t>(control >> 3) : reg::cfa,
              .load = (control & 2) != 0};
}

FrameRule rule_of(const Row& row, bool flexible) {
  FrameRule rule{.pc = return_address_at_entry, .fp = Recovery::value(reg::fp), .source = RuleSource::sframe};
  Cursor words{row.words};
  if (words.rest().empty()) {
    rule.outermost = true;
  } else if (flexible) {
    for (Recovery* recovery : {&rule.cfa, &rule.pc, &rule.fp}) read_flexible(words, row.word_size, *recovery);
    if (rule.cfa.base == reg::cfa) throw malformed("it defines a frame address by itself");
  } else {
    rule.cfa = Recovery::value(row.cfa_base, read_signed(words, row.word_size));
    // Where a call does not push the return address, the row says where it has been saved. 0 is nowhere.
    const bool tells_return_address = !return_address_at_entry.load && !words.rest().empty();
    if (const std::int32_t offset = tells_return_address ? read_signed(words, row.word_size) : 0)
      rule.pc = Recovery::stored_at(reg::cfa, offset);
    if (!words.rest().empty()) rule.fp = Recovery::stored_at(reg::cfa, read_signed(words, row.word_size));
  }
  return rule;
}

}  // namespace

struct SFrame::Header {
  std::uint16_t magic;
  std::uint8_t version;
  std::uint8_t flags;
  std::uint8_t abi;
  std::int8_t fixed_fp_offset;
  std::int8_t fixed_return_offset;
  std::uint8_t extra_size;
  std::uint32_t function_count;
  std::uint32_t row_count;
  std::uint32_t rows_size;
  std::uint32_t functions_offset;
  std::uint32_t rows_offset;

  // From the start of the table:
  std::size_t function(std::size_t index) const {
    const std::size_t entry_size = version == 1 ? 17 : version == 2 ? 20 : 16;
    return sizeof(Header) + extra_size + functions_offset + index * entry_size;
  }
  std::size_t rows() const { return sizeof(Header) + extra_size + rows_offset; }
  std::size_t end() const { return std::max(function(function_count), rows() + rows_size); }

  /// An assembler counts each function's address from the field that holds it, and gold and lld leave
  /// it so. GNU ld sorts the table, and until binutils 2.45 counted from the table's start.
  bool field_relative() const { return (flags & flag_field_relative) || !(flags & flag_sorted); }
};

SFrame::SFrame(std::string section, std::uint64_t address) : section_(std::move(section)), address_(address) {
  if (section_.size() > std::numeric_limits<std::uint32_t>::max()) throw malformed("it is too large");
  try {
    // Zeros between tables are alignment.
    for (std::size_t offset = 0; (offset = section_.find_first_not_of('\0', offset)) != std::string::npos;)
      offset = read_table(offset);
  } catch (const perfdata::Malformed&) {
    throw malformed("it ends in the middle of an entry");
  }
  std::ranges::sort(functions_, {}, &Function::start);
}

std::size_t SFrame::read_table(std::size_t offset) {
  const auto header = cursor_at(section_, offset).get<Header>();
  if (header.magic != sframe_magic) throw malformed("it has no table at offset {}", offset);
  if (header.version < 1 || header.version > 3) throw malformed("its version is {}", header.version);
  if (header.abi != arch::sframe_abi || header.fixed_return_offset != return_address_at_entry.offset)
    throw malformed("it is not for {}", arch::processor.name);
  const std::size_t end = offset + header.end();
  if (end > section_.size()) throw malformed("a table is longer than the section");

  // Functions that shared rows could make this check take quadratic time.
  std::size_t rows_left = header.rows_size / 2;
  for (std::size_t index = 0; index < header.function_count; ++index) {
    const Function function = read_function(header, offset, index);
    if (function.row_count > rows_left) throw malformed("it counts more rows than it holds");
    rows_left -= function.row_count;

    Cursor rows = cursor_at(std::string_view(section_).substr(0, end), function.first_row);
    for (std::uint32_t i = 0, previous = 0; i < function.row_count; ++i) {
      const Row row = read_row(rows, function.row_address_size);
      if (row.start < std::exchange(previous, row.start)) throw malformed("its rows are out of order");
      if (function.flexible) rule_of(row, true);
    }
    if (function.size > 0 && function.row_count > 0) functions_.push_back(function);
  }
  return end;
}

SFrame::Function SFrame::read_function(const Header& header, std::size_t table, std::size_t index) const {
  Cursor entry = cursor_at(section_, table + header.function(index));
  Function function{.start = address_ + (header.field_relative() ? table + header.function(index) : table)};
  function.start += header.version == 3 ? entry.get<std::int64_t>() : entry.get<std::int32_t>();
  function.size = entry.get<std::uint32_t>();
  const auto rows_offset = entry.get<std::uint32_t>();
  if (rows_offset > header.rows_size) throw malformed("a function's rows are outside its table");
  Cursor rows = cursor_at(section_, table + header.rows() + rows_offset);

  // Version 3 moved the rest of the entry to just before the rows.
  Cursor& rest = header.version == 3 ? rows : entry;
  function.row_count = read_unsigned(rest, header.version == 3 ? 2 : 4);
  const auto info = rest.get<std::uint8_t>();
  if (header.version == 3) {
    const unsigned type = rest.get<std::uint8_t>() & 31;
    if (type > 1) throw malformed("it has a function of type {}", type);
    function.flexible = type == 1;
    function.signal = info & 0x80;
  }
  const std::uint8_t period = header.version == 1 ? arch::plt_entry_size : rest.get<std::uint8_t>();
  if (info & 0x10) function.period = period == 0 ? arch::plt_entry_size : period;
  function.row_address_size = decode_size(info & 15);
  function.first_row = section_.size() - rows.rest().size();
  return function;
}

std::optional<FrameRule> SFrame::rule_at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::start);
  if (after == functions_.begin()) return std::nullopt;
  const Function& function = *std::prev(after);
  std::uint64_t offset = address - function.start;
  if (offset >= function.size) return std::nullopt;
  if (function.period != 0) offset %= function.period;

  std::optional<Row> current;
  Cursor rows = cursor_at(section_, function.first_row);
  for (std::uint32_t i = 0; i < function.row_count; ++i) {
    const Row row = read_row(rows, function.row_address_size);
    if (row.start > offset) break;
    current = row;
  }
  if (!current) return std::nullopt;
  FrameRule rule = rule_of(*current, function.flexible);
  rule.signal = function.signal;
  return rule;
}

}  // namespace lockfilter::unwind
