#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockfilter::record {

/// A tracepoint, as its format file in tracefs describes it.
struct Tracepoint {
  enum class Shape { number, signed_number, text, other };
  struct Field {
    std::string name;
    Shape shape;
    std::uint16_t offset, size;
    bool is_dynamic;   ///< It holds the offset and the length of its content.
    bool is_relative;  ///< That offset counts from the field's end.
  };

  std::uint64_t id = 0;
  std::string format;
  std::vector<Field> fields;   ///< Without those that all tracepoints have.
  std::size_t fixed_size = 8;  ///< Where the last field ends.

  bool is_on_syscall = false;
  /// Fields that the kernel fills in only after BPF has run. They are neither in `fields` nor in `format`.
  std::vector<std::string> late_fields;

  const Field* field(std::string_view name) const;
};

Tracepoint find_tracepoint(std::string_view system, std::string_view name);

}  // namespace lockfilter::record
