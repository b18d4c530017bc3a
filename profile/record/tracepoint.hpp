#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bpf/abi/record.h"

namespace lockfilter::record {

/// A tracepoint, as its format file in tracefs describes it.
struct Tracepoint {
  /// A dynamic one holds the offset and the length of its content. If it is also relative, that offset counts
  /// from the field's end.
  struct Field : lf_trace_field {
    std::string name;
    bool is_testable;  ///< It is a number or text.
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
