#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/sample_words.h"

namespace lockfilter::grammar {

enum class FieldType { number, signed_number, address, nanoseconds, bytes, choice, text, cgroup };

struct Constant {
  std::string_view name;
  std::uint64_t value;
};

struct Field {
  std::string name;
  std::string_view meaning;
  FieldType type = FieldType::number;
  lf_word word = LF_EVENT_WORD;  ///< The compiler numbers a tracepoint's own fields from LF_EVENT_WORD on.
  unsigned shift = 0;
  unsigned width = 64;
  std::uint64_t sample_types = 0;  ///< If any, the event must sample one of these PERF_SAMPLE_ bits,
  std::string_view perf_option;    ///< which this option of perf record turns on.
  std::vector<Constant> constants;
  std::vector<std::string_view> aliases;

  /// The names of its constants, for a hint: all of a few, or the first of many.
  std::vector<std::string_view> some_constants() const;
};

/// The fields that every filter has. Checking, suggestions and the manual all come from this table.
const std::vector<Field>& built_in_fields();

}  // namespace lockfilter::grammar
