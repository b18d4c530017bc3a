// For a guest whose clock counts instructions, with the test module loaded.
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <chrono>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter {

/// The least of several runs, since timer interrupts add to some.
inline double instructions_for(const std::string& script) {
  constexpr int repeats = 200;
  const Fd file{::open("/proc/truth", O_WRONLY | O_CLOEXEC)};
  const auto time = [&](int count) {
    auto least = std::chrono::nanoseconds::max();
    const std::string repeated = formatted("repeat={} {}", count, script);
    for (int run = 0; run < 20; ++run) {
      const auto start = std::chrono::steady_clock::now();
      write_all(file.get(), repeated, "/proc/truth");
      least = std::min(least, std::chrono::steady_clock::now() - start);
    }
    return least;
  };
  return static_cast<double>((time(2 * repeats) - time(repeats)).count()) / repeats;
}

}  // namespace lockfilter
