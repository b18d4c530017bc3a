// What every fuzzer has. It defines check(), for which an Error is a right answer to any input.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::test {

void check(std::string_view input);

inline void require(bool condition, std::string_view promise) {
  if (condition) return;
  std::fprintf(stderr, "broken: %s\n", printable(promise).c_str());
  std::abort();
}

/// The path of a file that holds `bytes` until the next call.
inline std::string as_file(std::string_view bytes) {
  static Fd file;
  file.reset(::memfd_create("input", MFD_CLOEXEC));
  write_all(file.get(), bytes, "the input");
  return formatted("/proc/self/fd/{}", file.get());
}

}  // namespace lockfilter::test

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    lockfilter::test::check({reinterpret_cast<const char*>(bytes), size});
  } catch (const lockfilter::Error& error) {
    const auto span = error.span().value_or(lockfilter::Span{});
    lockfilter::test::require(*error.what() != '\0', "an error names its cause");
    lockfilter::test::require(span.begin <= span.end, "a span is in order");
  }
  return 0;
}
