#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {

inline const std::string caller_source = LOCKFILTER_SOURCE_DIR "/tests/unwind/fixtures/caller.c";

/// Builds fixtures/caller.c at `path`, without frame pointers. Its main calls `function`, which calls
/// mprotect.
inline std::string build_caller(const std::string& path, const std::string& function,
                                Words options = {"gcc"}) {
  options.insert(options.end(), {"-O2", "-g", "-DNAME=" + function, caller_source, "-o", path});
  const Outcome built = run(options);
  EXPECT_EQ(built.status, 0) << built;
  return path;
}

/// "FUNCTION (caller.c:N)", for the line that is marked with `letter`.
inline std::string caller_line(const std::string& function, char letter) {
  const std::string source = read_file(caller_source);
  const std::string above = source.substr(0, source.find(formatted("// line {}", letter)));
  return formatted("{} (caller.c:{})", function, std::ranges::count(above, '\n') + 1);
}

}  // namespace lockfilter::test
