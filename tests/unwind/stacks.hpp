#pragma once

#include "tests/record/recording.hpp"

namespace lockfilter::test {

inline const std::string stacks = LOCKFILTER_BINARY_DIR "/tests/unwind/stacks";
inline const std::string always = "pid > 0";

/// "leaf;caller;...;"
inline std::string user_stack(const report::Row& row) {
  std::string text;
  for (const report::Frame* frame : *row.stack) {
    if (!frame->in_kernel) text += frame->function + ';';
  }
  return text;
}

inline RowTest whole_and_through(const std::string& calls) {
  return [calls](const report::Row& row) {
    const std::string stack = user_stack(row);
    return stack.find(calls) != std::string::npos && stack.ends_with(";_start;");
  };
}

}  // namespace lockfilter::test
